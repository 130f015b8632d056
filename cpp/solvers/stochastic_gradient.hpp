// Stochastic gradient on any objective, at O(size) an update:
//   v <- momentum v - a inverse(M) g,   x <- x + v,
// where g is a batch's gradient at x, or for Nesterov at x + momentum v. With an anchor it is SVRG,
// and g gains the anchor's full gradient less the same batch's gradient there.
//
// Invariant: an update that would not be finite is not made.
#pragma once

#include "problems/objective.hpp"
#include "solvers/stochastic_solver.hpp"

namespace sgfast {

class StochasticGradient final : public StochasticSolver {
 public:
  StochasticGradient(Objective& objective, StochasticState state, Sampler sampler,
                     StochasticOptions options, PreconditionerPtr preconditioner, double momentum,
                     bool nesterov);

  void advance(std::span<const double> steps, IndexSpan batch_sizes) override;
  // Makes the present iterate the anchor.
  void drop_anchor();

 private:
  void update(double step, IndexSpan rows);

  Objective& objective_;
  PreconditionerPtr preconditioner_;
  double momentum_;
  bool nesterov_;
  std::optional<Point> anchor_;
  Vector gradient_;
  Vector direction_;
  Vector scratch_;
};

}  // namespace sgfast
