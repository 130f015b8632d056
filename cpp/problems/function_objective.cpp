#include "problems/function_objective.hpp"

#include <cmath>

#include "problems/row_sample.hpp"

namespace sgfast {

FunctionObjective::FunctionObjective(std::unique_ptr<UserFunction> function, const Vector& x0,
                                     Index samples, std::uint64_t seed)
    : function_(std::move(function)),
      least_typical_(1e-3 * x0.cwiseAbs()),
      samples_(samples),
      random_(seed) {}

void FunctionObjective::evaluate(Point& point) { point.value = call(point.x, {}, point.gradient); }

void FunctionObjective::batch_gradient(const Vector& x, IndexSpan rows, Vector& gradient) {
  call(x, rows, gradient);
}

// A formula for the gradient often goes on working outside the domain, where the value does not.
double FunctionObjective::call(const Vector& x, UserFunction::Batch rows, Vector& gradient) {
  passes += share_of(rows);
  const double value = function_->evaluate(x, rows, gradient);
  if (!(value < kInfinity)) gradient.setConstant(NAN);
  return value;
}

std::shared_ptr<Curvature> FunctionObjective::curvature(const Point& point, double fraction) {
  return std::make_shared<FunctionCurvature>(
      *this, point,
      [this, point = point, fraction]() mutable { return hessian(std::move(point), fraction); });
}

FunctionCurvature::Hessian FunctionObjective::hessian(Point point, double fraction) {
  std::shared_ptr<const Indices> drawn;  // The products below keep it alive.
  UserFunction::Batch rows;
  if (const double count = std::ceil(fraction * samples_); count < samples_) {
    drawn = std::make_shared<Indices>(draw_rows(Vector::Ones(samples_), count, random_).rows);
    rows = *drawn;
  }
  if (auto given = function_->hessian(point.x, rows)) {
    if (std::holds_alternative<Matrix>(*given)) return std::move(*given);
    return [this, products = std::get<VectorMap>(*given), share = share_of(rows)](const Vector& v,
                                                                                  Vector& result) {
      passes += share;
      products(v, result);
    };
  }
  if (rows) call(point.x, rows, point.gradient);
  Vector typical = point.x.cwiseAbs() + least_typical_;
  return differenced_products(
      [this, drawn, rows](const Vector& x, Vector& gradient) { call(x, rows, gradient); },
      std::move(point.x), std::move(point.gradient), std::move(typical), function_->precision);
}

double FunctionObjective::share_of(UserFunction::Batch rows) const {
  return rows ? 1.0 * std::ssize(*rows) / samples_ : 1;
}

}  // namespace sgfast
