#include "problems/row_metric.hpp"

#include <algorithm>

#include "base/parallel.hpp"
#include "problems/linear_preconditioners.hpp"

namespace sgfast {
namespace {

// Stops as soon as no feature is left that every row so far stores, which is early for most data.
bool has_full_feature(const Design& design) {
  Indices full = features_outside({}, design);
  design.visit([&](const auto& rows) {
    for (Index i = 0; i < design.rows() && !full.empty(); ++i) {
      const auto row = rows[i];
      Index k = 0;
      std::erase_if(full, [&](Index j) {
        while (k < row.size && row.column(k) < j) ++k;
        return k == row.size || row.column(k) != j;
      });
    }
  });
  return !full.empty();
}

}  // namespace

RowMetric::RowMetric(Vector scale, Vector shift)
    : scale_(std::move(scale)),
      shift_(std::move(shift)),
      is_uniform_((scale_.head(shift_.size()).array() == scale_[0]).all()),
      is_shifted_(!shift_.isZero(0)) {}

RowMetric RowMetric::standardising(LinearForm& objective, ColumnMoments moments, double curvature) {
  const Vector shift = objective.intercept() ? moments.shift() : Vector::Zero(objective.features());
  moments.spread *= curvature;
  moments.total *= curvature;
  const Eigen::ArrayXd sizes =
      hessian_sizes(objective, moments, features_outside({}, objective.features()), shift);
  return {(sizes > 0).select(sizes.inverse(), 0), shift};
}

void RowMetric::apply(const Vector& gradient, Vector& result) const {
  const Index outputs = gradient.size() / scale_.size();
  const Index features = shift_.size();
  result.resize(gradient.size());
  const bool intercept = scale_.size() > features;
  if (outputs == 1) {
    const double last = intercept ? gradient[features] : 0;
    result.head(features) =
        scale_.head(features).cwiseProduct(gradient.head(features) - last * shift_);
    if (intercept) result[features] = intercept_scale() * last - shift_.dot(result.head(features));
    return;
  }
  auto table = as_table(result, outputs);
  table = as_table(gradient, outputs);
  if (is_shifted_) table.topRows(features).noalias() -= shift_ * gradient.tail(outputs).transpose();
  table = scale_.asDiagonal() * table;
  if (is_shifted_) result.tail(outputs).noalias() -= table.topRows(features).transpose() * shift_;
}

std::vector<RowFacts> row_facts(LinearObjective& objective, const RowMetric& metric) {
  const Design& design = objective.design();
  std::vector<RowFacts> facts(design.rows());
  parallel_ranges(design.rows(), design.work(), [&](Range mine) {
    design.visit([&](const auto& rows) {
      for (Index i = mine.begin; i < mine.end; ++i) {
        const double weight =
            objective.data().weight != nullptr ? objective.weight(i) * design.rows() : 1;
        facts[i] = {objective.data().target[i], weight, metric.image(rows[i])};
      }
    });
  });
  return facts;
}

Vector full_feature_shift(LinearObjective& objective) {
  const Design& design = objective.design();
  if (!design.intercept() || (design.is_sparse() && !has_full_feature(design))) {
    return Vector::Zero(design.features());
  }
  return objective.moments().shift();
}

}  // namespace sgfast
