// Stochastic dual coordinate ascent: each update raises the dual objective in one row's variables.
//
// Invariant: the weights are sum_i s_i dual_i x_i / l2, but for those on a Tether, so the duality
// gap is a sum over rows and ties. Each update notes its row's part, and a survey computes them all
// once they promise to be small enough.
//
// Two threads share a long stretch of distinct rows, as in CoCoA+ (Ma et al., 2015). Each has a
// lane: a copy of the weights, in which its own changes count double to stand for those of the
// other. The weights are the mean of the lanes, and whatever raises a lane's objective raises the
// true one.
//
// An unpenalised intercept asks that sum_i s_i dual_i = 0. The method of multipliers enforces that:
// the intercept is penalised for leaving a centre, which moves to it in every round.
#pragma once

#include <deque>

#include "solvers/batch_solver.hpp"
#include "solvers/row_priorities.hpp"
#include "solvers/row_walk.hpp"
#include "solvers/tether.hpp"

namespace sgfast {

class SDCA {
 public:
  // Only the intercept of x0 is used. Every feature needs l2 > 0.
  SDCA(LinearObjective& objective, const Vector& x0, std::uint64_t seed);

  // At most `count` updates. The tolerance says only when a survey is worth its pass.
  void advance(Index count, Tolerance tolerance);

  // Computes `value` and `gap`.
  void survey();

  Vector x() const { return joined(&Lane::x); }
  // Whether `value` and `gap` describe x.
  bool is_surveyed() const { return updates == surveyed_updates_ && updates > 0; }

  Index updates = 0;
  double value = kInfinity;
  double gap = kInfinity;

 private:
  struct Lane {
    Vector x;
    Vector imbalance;                    // sum_i s_i dual_i
    double effort = 0;                   // In this round; see Tether::balance.
    std::optional<BundledWalk> bundles;  // Through this stretch.
  };
  struct Stretch {
    Indices rows;
    int lanes;
  };

  void measure_rows();
  void scale_intercept();
  void adopt_metric();
  void begin_round();
  void follow_tether();
  void end_stretch();
  void end_round(Tolerance tolerance);
  void visit_rows(IndexSpan order, Range todo, Lane& lane, int lanes);
  template <class Walk>
  void run(Walk walk, IndexSpan order, Range todo, Lane& lane, int lanes);
  Vector joined(Vector Lane::* part) const;
  double with_intercept_error(double rows_gap, const Vector& imbalance) const;

  LinearObjective& objective_;
  const DualLoss& loss_;
  Tether tether_;
  RowMetric metric_;
  std::vector<RowFacts> facts_;
  double mean_norm_ = 0;        // Of the rows' features.
  double intercept_reach_ = 0;  // At least the inverse Hessian's entry for the intercept.
  // More for a rare class, whose intercept has about as little curvature as its duals have mass.
  Eigen::ArrayXd class_reach_;
  double intercept_scale_ = 0;
  double intercept_share_ = 0.01;  // Of `mean_norm_`, in that scale.

  Lane lanes_[2];  // The second matters only during a shared stretch.
  Vector duals_;
  Vector row_gaps_;
  RowPriorities priorities_;
  std::deque<Stretch> round_;  // What is left of it.
  Index position_ = 0;         // In its first stretch.

  double noted_gap_ = 0;  // The sum of `row_gaps_` when the round began.
  double rough_value_ = 0;
  Index surveyed_updates_ = 0;
  Index next_balance_;  // In updates.
};

}  // namespace sgfast
