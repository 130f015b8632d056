// Moré's Levenberg-Marquardt: x <- x + s, where s minimises |r + J s| within the bounds and the
// trust region |scales * s| <= radius. Each scale is the largest norm that its column has had.
//
// x stays within the bounds, and the value never rises by more than its rounding error. A short
// step or a small fall is never grounds for success: only the model at an accurate Jacobian is.
#pragma once

#include <cstdint>
#include <memory>

#include "solvers/gauss_newton_model.hpp"

namespace sgfast {

class LevenbergMarquardt {
 public:
  // It ends at a relative gap of `tolerance`,
  // or, given `every_digit`, once no digit is left to gain.
  LevenbergMarquardt(Residuals& residuals, Fit start, double first_radius, double tolerance,
                     bool every_digit);
  LevenbergMarquardt(const LevenbergMarquardt&) = delete;

  void advance();

  const Fit& fit() const { return fit_; }
  // Relative, and beyond what rounding explains.
  double gap() const;

  Index updates = 0;
  double gradient_norm = 0;
  bool finished = false;
  // Once finished:
  Indices idle;       // The parameters that have no effect.
  Indices dependent;  // Those that the others can stand in for.
  Indices suspect;    // Those for which the problem's own Jacobian contradicts differences.

 private:
  enum class Progress : std::uint8_t { kNone, kUnmeasurable, kFell };

  void linearise();
  void reset_region();
  void restrain_weak_parameters();
  Progress take_step();
  double try_step(const GaussNewtonModel::Step& step);
  bool has_lost_a_parameter(const Vector& earlier_norms) const;
  void retreat();
  bool is_negligible(double shrinkage) const;
  void settle();
  bool take_step_in_dependent();
  bool take_step_in_idle();
  void check_rank();
  void check_derivatives();
  double resolution() const { return 4 * jacobian_.noise * fit_.norm; }

  Residuals& residuals_;

  const double tolerance_;
  const bool every_digit_;
  const double first_norm_;

  Fit fit_, trial_, spare_;
  Jacobian jacobian_;
  std::unique_ptr<GaussNewtonModel> model_;  // Of the present fit; never null.
  Vector scales_;
  Vector restraints_;  // Lower limits on the scales, for the first step.
  double radius_ = 0;
  double step_length_ = 0;

  double previous_decrement_ = 0;
  double least_decrement_ = kInfinity;
  double norm_at_restart_ = kInfinity;
  double isolated_gap_ = kInfinity;
  int idle_iterations_ = 0;
  int retreats_ = 0;
  bool had_full_rank_ = false;
};

}  // namespace sgfast
