// Stochastic dual coordinate ascent: each update raises the dual objective in one row's variables.
//
// Invariant: the weights are sum_i s_i dual_i x_i / l2, so the duality gap is a sum over rows. A
// threaded survey computes it between sweeps, and each sweep visits only the rows that hold it.
//
// An unpenalised intercept asks that sum_i s_i dual_i = 0. The method of multipliers enforces that:
// the intercept is penalised for leaving a centre, which moves to it at every survey.
#pragma once

#include "problems/row_metric.hpp"
#include "solvers/batch_solver.hpp"

namespace sgfast {

class SDCA {
 public:
  // Only the intercept of x0 is used. Every feature needs l2 > 0.
  SDCA(LinearObjective& objective, const Vector& x0, std::uint64_t seed);

  // Stops at the next survey, or after `count` updates.
  void advance(Index count);

  // Computes `value` and `gap`, and plans the next sweeps.
  void survey();

  const Vector& x() const { return x_; }
  // Whether `value` and `gap` describe x.
  bool is_surveyed() const { return position_ == 0; }

  Index updates = 0;
  double value = kInfinity;
  double gap = kInfinity;

 private:
  void plan_sweeps(const Vector& row_gaps, double negligible);
  template <class View>
  void run(const View& rows, IndexSpan order);

  LinearObjective& objective_;
  const DualLoss& loss_;
  RowMetric metric_;
  std::vector<RowFacts> facts_;
  Random random_;
  Vector x_;
  Vector duals_;
  Vector imbalance_;            // sum_i s_i dual_i
  double intercept_reach_ = 0;  // At least the inverse Hessian's entry for the intercept.
  double intercept_scale_ = 0;
  Indices order_;
  Index position_ = 0;
};

}  // namespace sgfast
