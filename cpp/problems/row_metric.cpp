#include "problems/row_metric.hpp"

#include <algorithm>

#include "base/parallel.hpp"
#include "problems/linear_preconditioners.hpp"

namespace sgfast {
namespace {

// Whether every row stores some feature, mostly near one value. For most data a few rows say no.
bool has_steady_feature(const Design& design) {
  constexpr Index kMissing = std::numeric_limits<Index>::max();
  struct Candidate {
    Index column;
    double latest;
    Index jumps = 0;
  };
  std::vector<Candidate> candidates;
  design.visit([&](const auto& rows) {
    for (Index k = 0; k < rows[0].size; ++k)
      candidates.push_back({rows[0].column(k), rows[0].value(k)});
    for (Index i = 1; i < design.rows() && !candidates.empty(); ++i) {
      const auto row = rows[i];
      Index k = 0;
      for (Candidate& each : candidates) {
        while (k < row.size && row.column(k) < each.column) ++k;
        if (k == row.size || row.column(k) != each.column) {
          each.jumps = kMissing;
        } else {
          const double before = std::exchange(each.latest, row.value(k));
          each.jumps += static_cast<Index>(4 * std::abs(each.latest - before) > std::abs(before));
        }
      }
      std::erase_if(candidates, [&](const Candidate& each) { return each.jumps > 20 + i / 3; });
    }
  });
  return !candidates.empty();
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
  if (!design.intercept() || (design.is_sparse() && !has_steady_feature(design))) {
    return Vector::Zero(design.features());
  }
  return objective.moments().shift();
}

Vector typical_shift(LinearObjective& objective) {
  constexpr Index kProbes = 6;
  constexpr double kFar = 1e4;
  Vector shift = full_feature_shift(objective);
  if (shift.isZero(0)) return shift;
  const Design& design = objective.design();
  Eigen::ArrayXd last;
  for (Index k = 0; k < kProbes; ++k) {
    const Design row = design.select({k * design.rows() / kProbes});
    Eigen::ArrayXd entries = row.multiply_transposed(Vector::Ones(1)).head(shift.size());
    if (k > 0) {
      const auto apart = kFar * (entries - last).abs();
      const auto is_dragged = apart > 0 && apart < (entries - shift.array()).abs();
      shift = (is_dragged && shift.array() != 0).select(entries, shift);
    }
    last = std::move(entries);
  }
  return shift;
}

}  // namespace sgfast
