#include "problems/heavy_rows.hpp"

#include <algorithm>
#include <numeric>

#include "base/parallel.hpp"
#include "data/gram.hpp"

namespace sgfast {
namespace {

// A trace of the heavy rows stays in B, which limits what Woodbury's subtraction can cancel.
constexpr double kTraceLeft = 1e-6;

// As many as keep a factor's cost near a few passes, and its size below ten numbers a column.
Index affordable_rows(const Design& design) {
  const double entries =
      std::min(0.25 * design.rows() * design.row_length(), 10.0 * design.columns());
  return std::clamp<Index>(std::lround(std::sqrt(entries)), 1, design.rows());
}

Indices largest(const Vector& values, Index count) {
  Indices places(values.size());
  std::iota(places.begin(), places.end(), 0);
  std::ranges::nth_element(places, places.begin() + count, std::greater(),
                           [&](Index i) { return values[i]; });
  places.resize(count);
  std::ranges::sort(places);
  return places;
}

}  // namespace

HeavyRows::HeavyRows(LinearObjective& objective, Matrix weights, const ColumnMoments& moments,
                     PreconditionerPtr whole, double share)
    : objective_(objective), parts_(objective.outputs()), whole_(std::move(whole)) {
  const Design& design = objective.design();
  const Index outputs = objective.outputs();
  if (outputs > 1) shared_mobility_ = shared_mobility(objective, moments);

  const std::vector<RowFacts> facts =
      row_facts(objective, RowMetric::standardising(objective, moments, share));
  const Vector norms =
      Vector::NullaryExpr(design.rows(), [&](Index i) { return facts[i].image.norm; });
  for (Index k = 0; k < outputs; ++k) {
    Part& part = parts_[k];
    part.rows = largest(norms.cwiseProduct(weights.col(k)), affordable_rows(design));
    part.roots = weights(part.rows, k).cwiseSqrt();
    weights(part.rows, k) *= kTraceLeft;
  }
  rest_ = std::make_unique<RowMetric>(
      RowMetric::standardising(objective, column_moments(design, weights.rowwise().mean()), share));
  parallel_ranges(outputs, outputs > 1 ? outputs * design.work() : 0, [&](Range mine) {
    for (Index k = mine.begin; k < mine.end; ++k) factor(parts_[k]);
  });
  objective.passes += 3;
  cost = 15;
}

void HeavyRows::factor(Part& part) const {
  Matrix system = row_gram(objective_.design().select(part.rows), rest_->shift(), rest_->scale());
  for (Index j = 0; j < system.cols(); ++j) {
    auto column = system.col(j).tail(system.rows() - j).array();
    column = part.roots[j] * part.roots.tail(column.size()).array() *
             (column + rest_->intercept_scale());
    column[0] += 1;
  }
  part.factor = cholesky(system, system.diagonal(), 0);
}

void HeavyRows::apply(const Part& part, const Vector& gradient, Vector& result) const {
  const Design rows = objective_.design().select(part.rows);
  rest_->apply(gradient, result);
  const Vector duals = part.factor.solve(part.roots.cwiseProduct(rows.multiply(result)));
  rest_->apply(gradient - rows.multiply_transposed(part.roots.cwiseProduct(duals)), result);
}

void HeavyRows::apply(const Vector& gradient, Vector& result) const {
  objective_.passes += 1.0 * parts_[0].rows.size() / objective_.samples();
  if (parts_.size() == 1) {
    apply(parts_[0], gradient, result);
    return;
  }
  const auto apply_part = [&](Index k, const Vector& slopes, Vector& step) {
    apply(parts_[k], slopes, step);
  };
  apply_by_class(shared_mobility_, parts_[0].factor.lower.size(), apply_part, gradient, result);
}

}  // namespace sgfast
