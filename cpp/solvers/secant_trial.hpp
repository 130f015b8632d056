// Proximal Newton gives a model that is learnt from gradients one trial, which lasts for as long as
// it gains digits sooner than a true Hessian would. The numbers are fits to measurements.
#pragma once

#include <cmath>
#include <cstdint>

#include "base/types.hpp"

namespace sgfast {

class SecantTrial {
 public:
  explicit SecantTrial(Index outputs) : is_single_(outputs == 1) {}

  bool is_running() const { return stage_ == Stage::kRunning; }
  bool is_at_first_step() const { return steps_ == 0; }
  // Softmax waits until its support has grown costly.
  bool may_begin(Index updates) const {
    return stage_ != Stage::kOver && (updates == 0 || !is_single_);
  }

  void set_running(bool runs) {
    if (stage_ != Stage::kOver) stage_ = runs ? Stage::kRunning : Stage::kWaiting;
    steps_ = 0;
  }
  void restart() { steps_ = 0; }
  void end() { stage_ = Stage::kOver; }

  // An early step must gain this much of what it `promises`, or the columns overlap far more than
  // the model has guessed. It is 0 for a later step. A promise is a share of the objective.
  double least_gain(double promise) const {
    if (is_single_) return promise > 1e-3 ? 0.5 : 0;
    return is_at_first_step() ? 0.4 : 0;
  }

  // Counts a step of this length.
  bool is_outpaced(double step, double promise) {
    const double steps_per_digit = is_single_ ? 5 : 12;
    return ++steps_ > steps_per_digit * (1 - std::log10(promise)) || step < 0.1;
  }

 private:
  enum class Stage : std::uint8_t { kWaiting, kRunning, kOver };

  bool is_single_;
  Stage stage_ = Stage::kWaiting;
  Index steps_ = 0;
};

}  // namespace sgfast
