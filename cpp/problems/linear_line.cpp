#include "problems/linear_line.hpp"

#include "base/memory.hpp"
#include "problems/linear_curvature.hpp"

namespace sgfast {

LinearLine::LinearLine(LinearObjective& objective, const Point& from, const Vector& direction)
    : objective_(objective),
      from_(from),
      direction_(direction),
      penalty_(0.5 * objective.l2_product(from.x, from.x)),
      penalty_slope_(objective.l2_product(from.x, direction)),
      penalty_curvature_(objective.l2_product(direction, direction)) {}

Trial LinearLine::at(double step) {
  if (rates_.size() == 0) return sweep(step, true);
  return step == latest_trial_.step ? latest_trial_ : sweep(step, false);
}

void LinearLine::move(double step, Point& to) {
  if (!latest_has_gradient_ || step != latest_trial_.step) sweep(step, true);
  latest_.x = from_.x + step * direction_;
  latest_.value = latest_trial_.value;
  objective_.add_l2_product(latest_.x, latest_.gradient);
  to = std::move(latest_);
}

Trial LinearLine::sweep(double step, bool with_gradient) {
  const Index outputs = objective_.outputs();
  const bool is_first = rates_.size() == 0;
  if (is_first) rates_ = uninitialised<Vector>(from_.predictions.size());
  if (latest_.predictions.size() == 0) latest_.predictions = uninitialised<Vector>(rates_.size());
  const auto visitor = [&](Range rows, double* values) {
    const Index first = rows.begin * outputs;
    auto block = Vector::Map(values, rows.size() * outputs);
    auto rates = rates_.segment(first, block.size());
    auto predictions = latest_.predictions.segment(first, block.size());
    if (is_first) rates = block;
    predictions = from_.predictions.segment(first, block.size()) + step * rates;
    const double value = objective_.score(rows, predictions.data(), values);
    return Sums(value, block.dot(rates));
  };
  const Sums sums = objective_.design().sweep(is_first ? &direction_ : nullptr, outputs, visitor,
                                              with_gradient ? &latest_.gradient : nullptr);
  if (with_gradient) ++objective_.passes;
  latest_has_gradient_ = with_gradient;
  latest_trial_ = {step,
                   sums[0] + penalty_ + step * (penalty_slope_ + 0.5 * step * penalty_curvature_),
                   sums[1] + penalty_slope_ + step * penalty_curvature_};
  return latest_trial_;
}

double LinearLine::curvature_kept(double step, const Curvature& anchor,
                                  const Preconditioner& of_anchor) {
  if (objective_.loss().is_quadratic()) return 1;
  const LinearCurvature there(
      objective_, rates_.size() == 0 ? from_.predictions : from_.predictions + step * rates_);
  return there.kept_of(static_cast<const LinearCurvature&>(anchor), of_anchor);
}

}  // namespace sgfast
