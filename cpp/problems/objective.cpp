#include "problems/objective.hpp"

#include <cmath>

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
    return {step, latest_.value, latest_.gradient.dot(direction_)};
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
  double step_ = 0;
};

// Products from differences of gradients.
class DifferencedCurvature final : public Curvature {
 public:
  DifferencedCurvature(Objective& objective, Point point)
      : Curvature(objective.size()), objective_(objective), point_(std::move(point)) {}

  void multiply(const Vector& v, Vector& result) override {
    const double length = v.norm();
    if (length == 0) {
      result = v;
      return;
    }
    const double reach = v.cwiseAbs().dot(point_.x.cwiseAbs()) / length;
    const double step = std::sqrt(kEpsilon) * (1 + reach) / length;
    nearby_.x = point_.x + step * v;
    objective_.evaluate(nearby_);
    result = (nearby_.gradient - point_.gradient) / step;
  }

 private:
  Objective& objective_;
  Point point_;
  Point nearby_;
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
  return std::make_shared<DifferencedCurvature>(*this, point);
}

void Objective::batch_gradient(const Vector& x, IndexSpan /*rows*/, Vector& gradient) {
  Point point;
  point.x = x;
  evaluate(point);
  gradient.swap(point.gradient);
}

}  // namespace sgfast
