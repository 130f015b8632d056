// The textbook update of RowGradient for an l2 that shrinks each feature at a rate q_j of its own,
// still at the cost of the batch's stored entries.
//
// Invariant: w_j = v_j P(q_j), where the polynomial P(q) is the product of (1 - a q) over the steps
// a since the last fold. Folding P into v before those steps add up to 1 / (2 max q) keeps every
// term beyond degree 14 below rounding.
#pragma once

#include "problems/row_metric.hpp"
#include "solvers/stochastic_solver.hpp"

namespace sgfast {

class UnevenDecay final : public StochasticSolver {
 public:
  UnevenDecay(LinearObjective& objective, StochasticState& state, Sampler sampler,
              StochasticOptions options, RowMetric metric);

  void advance(std::span<const double> steps, IndexSpan batch_sizes) override;

 private:
  using Polynomial = Eigen::Array<double, 15, 1>;  // In q / max q, from the constant term up.

  double at_feature(const Polynomial& polynomial, Index j) const;
  template <class View>
  void update(const View& rows, IndexSpan batch, double step);
  void decay(double step);
  void pay_debts(StochasticState& state) const override;

  LinearObjective& objective_;
  RowMetric metric_;
  Vector rates_;  // q / max q
  double fastest_;
  Vector amounts_;
  Vector drift_;  // Of the intercept, which follows the decay of shifted features.

  Polynomial product_ = Vector::Unit(Polynomial::RowsAtCompileTime, 0);
  Polynomial product_sum_ = Polynomial::Zero();  // The iterates sum to weighted_sum + v times this.
  double reach_ = 0;
};

}  // namespace sgfast
