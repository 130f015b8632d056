// x <- y - a inverse(M) g(y), where y is x, or with Nesterov's acceleration x + b_k (x - previous
// x), b_k = (k - 1) / (k + 2), and k restarts whenever the momentum points uphill.
//
// Invariant: x is the last iterate at which everything was finite.
#pragma once

#include "problems/objective.hpp"

namespace sgfast {

class GradientDescent {
 public:
  GradientDescent(Objective& objective, Vector x0, PreconditionerPtr preconditioner, bool nesterov,
                  double line_accuracy);

  // One update for each step. A negative step asks for a line search.
  void advance(std::span<const double> steps);

  const Vector& x() const { return x_; }

  Index updates = 0;
  bool diverged = false;

 private:
  void update(double step);

  Objective& objective_;
  PreconditionerPtr preconditioner_;
  bool nesterov_;
  double line_accuracy_;
  Vector x_;
  Point lookahead_;  // y
  Point next_;
  Vector direction_;
  Index streak_ = 0;
  double searched_step_ = 1;
};

}  // namespace sgfast
