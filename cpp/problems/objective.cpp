#include "problems/objective.hpp"

#include "problems/function_curvature.hpp"

namespace sgfast {
namespace {

// Evaluates the objective afresh at every trial.
class EvaluatedLine final : public Line {
 public:
  EvaluatedLine(Objective& objective, const Point& from, const Vector& direction)
      : objective_(objective), from_(from), direction_(direction) {}

  Trial at(double step) override {
    step_ = step;
    latest_.x = from_.x + step * direction_;
    objective_.evaluate(latest_);
    const double slope = latest_.gradient.dot(direction_);
    // Over a step of a few roundings the value is all noise, however near 0 it is.
    all_tiny_ = all_tiny_ && std::isfinite(slope) &&
                (step * direction_.array().abs() <= 16 * kEpsilon * from_.x.array().abs()).all();
    return {step, all_tiny_ ? from_.value + step * slope : latest_.value, slope};
  }

  void move(double step, Point& to) override {
    if (step != step_) at(step);
    to = std::move(latest_);
  }

 private:
  Objective& objective_;
  const Point& from_;
  const Vector& direction_;
  Point latest_;
  std::optional<double> step_;  // Of `latest_`.
  bool all_tiny_ = true;        // Whether every trial so far was.
};

}  // namespace

Matrix Curvature::matrix() {
  Matrix hessian(size_, size_);
  Vector column;
  for (Index j = 0; j < size_; ++j) {
    multiply(Vector::Unit(size_, j), column);
    hessian.col(j) = column;
  }
  return 0.5 * (hessian + hessian.transpose());
}

PreconditionerPtr Curvature::approximate(Approximation kind, double /*damping*/) {
  if (kind < Approximation::kSampledFactor) return std::make_shared<Preconditioner>();
  return std::make_shared<HessianFactor>(matrix());
}

std::unique_ptr<Line> Objective::line(const Point& from, const Vector& direction) {
  return std::make_unique<EvaluatedLine>(*this, from, direction);
}

std::shared_ptr<Curvature> Objective::curvature(const Point& point, double /*fraction*/) {
  const auto gradient = [this](const Vector& x, Vector& result) {
    Objective::batch_gradient(x, {}, result);
  };
  VectorMap products =
      differenced_products(gradient, point.x, point.gradient, point.x.cwiseAbs(), kEpsilon);
  return std::make_shared<FunctionCurvature>(*this, point,
                                             [products = std::move(products)] { return products; });
}

void Objective::batch_gradient(const Vector& x, IndexSpan /*rows*/, Vector& gradient) {
  Point point;
  point.x = x;
  evaluate(point);
  gradient.swap(point.gradient);
}

}  // namespace sgfast
