// The weighted moments of all the chunks of rows so far, and the metric that they give SGD.
#pragma once

#include "problems/row_metric.hpp"

namespace sgfast {

struct RunningMoments {
  using Flags = Eigen::Array<bool, Eigen::Dynamic, 1>;

  Vector mean;
  Vector variance;
  Flags is_centred;  // Only a feature that every row stores can be, and only with an intercept.

  // The chunk holds this `share` of all the weight so far, its own included.
  void absorb(LinearForm& chunk, double share) {
    const ColumnMoments& moments = chunk.moments();
    const auto change = (moments.mean - mean).array();
    variance =
        (1 - share) * (variance.array() + share * change.square()) + share * moments.spread.array();
    mean.array() += share * change;
    const double full = chunk.intercept() ? moments.total : -1;
    for (Index j = 0; j < mean.size(); ++j) is_centred[j] &= moments.stored[j] == full;
  }

  // Each feature's mean square, about its mean if it is centred.
  Vector squares() const { return variance.array() + (mean - shift()).array().square(); }

  // With the mean smoothness of a row's loss in its units. A feature that has not varied is held
  // where it is.
  std::pair<RowMetric, double> metric(const LinearForm& objective, double curvature) const {
    Vector scale = Vector::Constant(objective.columns(), 1 / curvature);
    const Vector loads = curvature * squares();
    const double* const l2 = objective.l2().data();
    double row_smoothness = objective.intercept() ? 1 : 0;
#pragma omp simd reduction(+ : row_smoothness)
    for (Index j = 0; j < loads.size(); ++j) {
      const double has_varied = loads[j] > 0 ? 1 : 0;
      scale[j] = has_varied / (loads[j] + l2[j] + (1 - has_varied));
      row_smoothness += scale[j] * loads[j];
    }
    return {RowMetric(std::move(scale), shift()), row_smoothness};
  }

 private:
  Vector shift() const { return is_centred.select(mean, 0); }
};

}  // namespace sgfast
