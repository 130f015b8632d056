// SAGA and SVRG on a linear model, which need only one remembered slope t_i for each prediction:
//   x <- prox(x - a inverse(M) (s_i (loss'_i - t_i) a_i / p_i + mean gradient of the t_i)).
// SAGA renews t_i on each visit, and SVRG renews all of them each epoch. Rows are drawn with a
// chance p_i that grows with their smoothness, so that one large row does not set the step.
//
// An update touches only its row's stored features. Each takes the mean gradient and the penalty
// divided by its chance of being touched,
// which leaves the expected step, and the optimum, unchanged.
#pragma once

#include "problems/row_metric.hpp"
#include "solvers/stochastic_solver.hpp"

namespace sgfast {

class VarianceReduced {
 public:
  VarianceReduced(LinearObjective& objective, const Vector& x0, RowMetric metric,
                  bool renews_on_visit, std::uint64_t seed);

  void advance(Index count, double step);

  const Vector& x() const { return x_; }
  Index epoch_length() const { return std::ssize(visits_); }
  // The largest smoothness of a row, as weighted and preconditioned, at the starting point.
  double smoothness() const { return smoothness_; }

  Index updates = 0;
  bool diverged = false;

 private:
  void plan_visits();
  void renew_all();
  template <class View>
  void run(const View& rows, IndexSpan order, double step);

  LinearObjective& objective_;
  RowMetric metric_;
  bool renews_on_visit_;
  Random random_;
  Vector x_;
  Vector slopes_;         // t, unweighted.
  Vector mean_gradient_;  // In centred coordinates.
  Indices visits_;        // One epoch, with each row as often as its chance says.
  Vector boosts_;         // s_i / p_i
  Vector rarity_;         // 1 / (a feature's chance of being touched)
  double smoothness_ = 0;
};

}  // namespace sgfast
