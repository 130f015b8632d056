// The proximal steps of l1, put off for each feature until a row needs it. That is exact, since two
// soft thresholds in turn are one of their sum.
#pragma once

#include <cmath>

#include "solvers/stochastic_solver.hpp"

namespace sgfast {

class OwedCuts {
 public:
  // Each feature's threshold for a unit step.
  OwedCuts(const Vector& thresholds, bool averages) : averages_(averages) {
    features_.reserve(thresholds.size());
    for (const double threshold : thresholds) features_.push_back({threshold, {}});
  }

  // The iterates so far sum to weighted_sum plus `scale_sum` times the present weights.
  void owe(double step, double scale_sum) {
    const Totals now = history_.back();
    history_.push_back({now.steps + step, now.lag + step * scale_sum});
  }

  template <class Row>
  [[gnu::always_inline]] void pay(Row row, Index outputs, StochasticState& state) {
    const Totals now = history_.back();
    for (Index k = 0; averages_ && k < row.size; ++k) backdate(row.column(k), outputs, state);
    Feature* const features = features_.data();
    double* const weights = state.iterate.data();
    for (Index k = 0; k < row.size; ++k) {
      Feature& feature = features[row.column(k)];
      cut(feature.owed(now), outputs, weights + row.column(k) * outputs);
      feature.paid = now;
    }
  }

  // They count as owed until `clear`, so the state may be a copy.
  void pay_all(Index outputs, StochasticState& state) const {
    for (Index j = 0; j < std::ssize(features_); ++j) {
      if (averages_) backdate(j, outputs, state);
      cut(features_[j].owed(history_.back()), outputs, &state.iterate[j * outputs]);
    }
  }

  bool is_full() const { return history_.size() > std::max<std::size_t>(features_.size(), 1000); }
  void clear() {
    history_.resize(1);
    for (Feature& feature : features_) feature.paid = {};
  }

 private:
  struct Totals {
    double steps = 0;
    double lag = 0;  // What the iterates' sum loses if a unit threshold's cuts are backdated.
  };
  struct Feature {
    double threshold;
    Totals paid;

    double owed(Totals now) const { return threshold * (now.steps - paid.steps); }
  };

  static void cut(double owed, Index outputs, double* weights) {
    for (Index k = 0; k < outputs; ++k) weights[k] = soft_threshold(weights[k], owed);
  }

  // Keeps a feature's cuts from the iterates that came before each.
  void backdate(Index j, Index outputs, StochasticState& state) const {
    const Feature& feature = features_[j];
    for (Index entry = j * outputs; entry < (j + 1) * outputs; ++entry) {
      const double size = std::abs(state.iterate[entry]);
      if (size == 0) continue;
      const double lag = size < feature.owed(history_.back())
                             ? lag_at(feature.paid.steps + size / feature.threshold)
                             : history_.back().lag;
      state.weighted_sum[entry] +=
          std::copysign(feature.threshold, state.iterate[entry]) * (lag - feature.paid.lag);
    }
  }

  // Where a weight reached 0, partway through some update.
  double lag_at(double steps) const {
    const auto end = std::ranges::upper_bound(history_, steps, {}, &Totals::steps);
    if (end == history_.end()) return history_.back().lag;
    const auto start = end - 1;
    return std::lerp(start->lag, end->lag, (steps - start->steps) / (end->steps - start->steps));
  }

  bool averages_;
  std::vector<Feature> features_;
  std::vector<Totals> history_ = {Totals{}};  // After each update.
};

}  // namespace sgfast
