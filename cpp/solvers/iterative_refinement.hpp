// Least squares to the last digit: x <- x - inverse(M) g, with one factor M of the Hessian and g
// computed in twice the working precision.
//
// Invariant: the factor's rounding slows the iteration, but does not move its fixed point.
#pragma once

#include "data/exact_residuals.hpp"
#include "problems/linear_objective.hpp"
#include "solvers/batch_solver.hpp"

namespace sgfast {

class IterativeRefinement final : public BatchSolver {
 public:
  // It builds the `factor` if that is null.
  IterativeRefinement(LinearObjective& objective, const Vector& x0, PreconditionerPtr factor)
      : BatchSolver(objective, x0), model_(objective), factor_(std::move(factor)) {
    if (!factor_)
      factor_ = objective.curvature(point_, 1)->approximate(Approximation::kExactFactor, 0);
    factor_->apply(point_.gradient, step_);
    estimate = 0.5 * std::abs(point_.gradient.dot(step_));
  }

  // Reports that it has stalled once no digit is left to gain.
  void advance(Tolerance /*tolerance*/) override {
    point_.x -= step_;
    const Samples& data = model_.data();
    point_.value = exact_least_squares(model_.design(), point_.x, data.target, data.offset,
                                       data.weight, point_.gradient);
    ++model_.passes;
    factor_->apply(point_.gradient, step_);
    gap = factor_->decrement_limit(point_.gradient);
    const double previous = std::exchange(estimate, 0.5 * std::abs(point_.gradient.dot(step_)));
    const bool is_settled = (step_.array().abs() <= 4 * kEpsilon * point_.x.array().abs()).all();
    const bool is_floor =
        !(estimate < 0.5 * previous) || estimate < std::pow(kEpsilon, 3) * start_value_;
    // Rounding x can hold the decrement up while the weakest directions still improve.
    if (is_floor) idle_iterations_ += kPatience / 2;
    if (is_settled) idle_iterations_ = kPatience;
    ++updates;
  }

 private:
  LinearObjective& model_;
  PreconditionerPtr factor_;
  double start_value_ = point_.value;
  Vector step_;
};

}  // namespace sgfast
