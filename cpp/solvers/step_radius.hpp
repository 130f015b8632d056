// Keeps each coordinate of a proximal Newton step within a radius, in units of the predictions.
//
// Under a loss that saturates, a rare feature's few rows may have next to no curvature. Its
// step is then wild, and backtracking would shorten everyone's. Instead it gets an extra curvature
// of |force| / radius, which fades as the force does.
#pragma once

#include "problems/linear_form.hpp"

namespace sgfast {

class StepRadius {
 public:
  // It slows a warm start more often than it helps.
  StepRadius(LinearForm& objective, const Vector& x0)
      : objective_(objective),
        applies_(objective.loss().saturates() &&
                 x0.head(objective.features() * objective.outputs()).isZero(0) &&
                 objective.moments().stored.minCoeff() < objective.moments().total),
        radius_(applies_ ? kFirst : kInfinity) {}

  bool is_active() const { return radius_ < kInfinity; }

  // For an entry of x on which the objective has this slope, l1 included.
  double stiffness(Index entry, double force) const {
    const double size = entry_size(entry / objective_.outputs());
    // One that has overshot may come half the way back.
    const double move = last_step_.size() > 0 ? size * last_step_[entry] : 0;
    const bool has_overshot = move * force > 0 && std::abs(move) > kSafe;
    return size * std::abs(force) /
           std::min(radius_, has_overshot ? std::abs(move) / 2 : kInfinity);
  }

  // After `step` times a `direction` among the `features`.
  void adapt(const Vector& direction, double step, const Indices& features) {
    if (!applies_ || step == 0 || (step == 1 && !is_active())) return;
    last_step_ = step * direction;
    if (step == 1) {
      radius_ *= 1.5;
      return;
    }
    const auto moves = as_table(last_step_, objective_.outputs());
    double longest = 0;
    for (const Index j : features)
      longest = std::max(longest, entry_size(j) * moves.row(j).cwiseAbs().maxCoeff());
    radius_ = std::max(std::min(longest, radius_ / 2), kSafe / 4);
  }

  void release() { radius_ = kInfinity; }

 private:
  static constexpr double kFirst = 2;
  static constexpr double kSafe = 0.5;  // A move over which curvature changes little.

  // The root mean square of a feature's stored entries, or 0 if every row or none stores it.
  double entry_size(Index j) const {
    const ColumnMoments& moments = objective_.moments();
    if (!(moments.stored[j] > 0 && moments.stored[j] < moments.total)) return 0;
    return std::sqrt((moments.spread[j] + moments.total * square(moments.mean[j])) /
                     moments.stored[j]);
  }

  LinearForm& objective_;
  bool applies_;
  double radius_;
  Vector last_step_;
};

}  // namespace sgfast
