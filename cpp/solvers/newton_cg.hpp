// Truncated Newton: p nearly solves H p = -g, by conjugate gradients on products with the Hessian
// of all the samples or of a fresh fraction of them.
#pragma once

#include "linalg/conjugate_gradient.hpp"
#include "solvers/descent_solver.hpp"

namespace sgfast {

class NewtonCG final : public DescentSolver {
 public:
  NewtonCG(Objective& objective, const Vector& x0, Preconditioning preconditioning, double fraction,
           Index max_products)
      : DescentSolver(objective, x0, std::move(preconditioning),
                      {.thrift = 0.05, .line_accuracy = 0.25}),
        fraction_(fraction),
        max_products_(max_products) {}

 private:
  double choose_direction(double target, Vector& direction) override {
    const auto curvature = objective_.curvature(point_, fraction_);
    // Nash and Sofer's test, which tightens as the model becomes exact and restarts become a waste.
    const auto done = [&](const ConjugateGradientState& state) {
      const double remaining = state.decrease / std::abs(value());
      const double forcing = fraction_ < 1 ? 0.5 : std::clamp(std::sqrt(remaining), 1e-3, 0.5);
      const bool is_exact_fit = std::abs(value()) - state.decrease < target && remaining <= 1;
      return state.iterations >= max_products_ || is_exact_fit ||
             state.iterations * state.last_decrease <= forcing * state.decrease ||
             (state.last_decrease < target &&
              2 * preconditioner_->decrement_limit(state.residual) < target);
    };
    direction =
        conjugate_gradient(
            point_.gradient, [&](const Vector& v, Vector& out) { curvature->multiply(v, out); },
            [&](const Vector& v, Vector& out) { preconditioner_->apply(v, out); }, done)
            .step;
    return 1;
  }

  double fraction_;
  Index max_products_;
};

}  // namespace sgfast
