// Newton's method: p = -inverse(H) g, from a fresh factor of the exact Hessian.
#pragma once

#include "solvers/descent_solver.hpp"

namespace sgfast {

class Newton final : public DescentSolver {
 public:
  Newton(Objective& objective, const Vector& x0)
      : DescentSolver(objective, x0, {Approximation::kExactFactor},
                      {.thrift = 0, .line_accuracy = 0.25}) {}

 private:
  double choose_direction(double /*target*/, Vector& direction) override {
    preconditioner_->apply(-point_.gradient, direction);
    return 1;
  }
};

}  // namespace sgfast
