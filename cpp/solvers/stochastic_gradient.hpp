// Stochastic gradient on any objective, at O(size) an update:
//   v <- momentum v - a inverse(M) g,   x <- x + v,
// where g is a batch's gradient at x, or for Nesterov at x + momentum v. With an anchor it is SVRG,
// and g gains the anchor's full gradient less the same batch's gradient there. A DiagonalScaling
// replaces the rule above, and with a SparseBatch as well an update costs only the batch's entries.
//
// Invariant: an update that would not be finite is not made.
#pragma once

#include "problems/sparse_batch.hpp"
#include "solvers/diagonal_scaling.hpp"

namespace sgfast {

class StochasticGradient final : public StochasticSolver {
 public:
  StochasticGradient(Objective& objective, StochasticState& state, Sampler sampler,
                     StochasticOptions options, PreconditionerPtr preconditioner, double momentum,
                     bool nesterov);

  void advance(std::span<const double> steps, IndexSpan batch_sizes) override;
  // Makes the present iterate the anchor, and returns the value there.
  double drop_anchor();
  // `is_sparse` needs a linear model, and a rule that leaves a coordinate alone while its g is 0.
  void scale_diagonally(DiagonalScaling scaling, bool is_sparse);

 private:
  // Each returns whether it could make the update.
  bool update(double step, IndexSpan rows);
  bool update_scaled(const DiagonalScaling& scaling, double step, IndexSpan rows);
  double guard(double step, const Vector& x, IndexSpan rows, double batch_slope);

  Objective& objective_;
  PreconditionerPtr preconditioner_;
  double momentum_;
  bool nesterov_;
  std::optional<Point> anchor_;
  std::optional<DiagonalScaling> scaling_;
  std::optional<SparseBatch> sparse_;
  Vector gradient_;
  Vector batch_gradient_;  // Before an anchor's correction.
  Vector direction_;
  Vector lookahead_;
};

}  // namespace sgfast
