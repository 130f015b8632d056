// Limited-memory BFGS: p = -B g, where B is the preconditioner's inverse, corrected by the latest
// pairs (change of x, change of gradient).
//
// Invariant: every pair has positive curvature, so B is positive definite.
#pragma once

#include <deque>

#include "solvers/descent_solver.hpp"

namespace sgfast {

class LBFGS final : public DescentSolver {
 public:
  LBFGS(Objective& objective, const Vector& x0, Preconditioning preconditioning, Index memory,
        double line_accuracy);

 private:
  struct Pair {
    Vector move;
    Vector gradient_change;
    double curvature = 0;  // Their product.
    double coefficient = 0;
  };

  double choose_direction(double target, Vector& direction) override;
  void learn(const Point& from, const Point& to) override;
  void forget() override { pairs_.clear(); }

  Index memory_;
  std::deque<Pair> pairs_;  // The newest first.
  Vector residual_;
};

}  // namespace sgfast
