#include "problems/function_curvature.hpp"

#include <cmath>

namespace sgfast {
namespace {

constexpr int kNormProbes = 4;
constexpr Index kFewParameters = 8;  // The whole matrix then costs no more than a few probes.

class InverseDiagonal final : public Preconditioner {
 public:
  explicit InverseDiagonal(const Eigen::ArrayXd& diagonal) : inverse_(diagonal.inverse()) {}

  void apply(const Vector& gradient, Vector& result) const override {
    result = inverse_.cwiseProduct(gradient);
  }

 private:
  Vector inverse_;
};

}  // namespace

VectorMap differenced_products(VectorMap gradient, Vector x, Vector at_x, Vector typical,
                               double precision) {
  return [gradient = std::move(gradient), x = std::move(x), at_x = std::move(at_x),
          typical = std::move(typical), precision,
          nearby = Vector()](const Vector& v, Vector& result) mutable {
    constexpr int kMostTries = 5;
    constexpr double kStride = 1e3;
    const double length = v.norm();
    if (!(length > 0)) {
      result = v;
      return;
    }
    const double reach = v.cwiseAbs().dot(typical) / length;
    const double noise = precision * v.cwiseAbs().dot(at_x.cwiseAbs());
    double step = std::sqrt(precision) * (reach > 0 ? reach : 1) / length;
    bool has_left_domain = false;
    for (int tries = 1;; ++tries) {
      nearby = x + step * v;
      gradient(nearby, result);
      const double change = v.cwiseAbs().dot((result - at_x).cwiseAbs());
      const bool is_outside = !std::isfinite(change);
      const bool is_drowned = change <= 100 * noise && !has_left_domain;
      if (tries == kMostTries || !(is_outside || is_drowned)) break;
      has_left_domain = is_outside;
      step *= is_outside ? (tries == 1 ? -1 : -1 / kStride) : kStride;
    }
    result = (result - at_x) / step;
  };
}

FunctionCurvature::FunctionCurvature(Objective& objective, const Point& point,
                                     std::function<Hessian()> supply)
    : Curvature(objective.size()), supply_(std::move(supply)), passes_at_birth_(objective.passes) {
  stand_in_ = (point.gradient.array() / (point.x.array() == 0).select(1, point.x.array())).abs();
}

FunctionCurvature::Hessian& FunctionCurvature::hessian() {
  if (!hessian_) hessian_ = supply_();
  return *hessian_;
}

void FunctionCurvature::multiply(const Vector& v, Vector& result) {
  if (const auto* const dense = std::get_if<Matrix>(&hessian())) {
    result.noalias() = *dense * v;
  } else {
    std::get<VectorMap>(hessian())(v, result);
  }
}

Matrix FunctionCurvature::matrix() {
  if (!std::holds_alternative<Matrix>(hessian())) hessian_ = Curvature::matrix();
  return std::get<Matrix>(hessian());
}

PreconditionerPtr FunctionCurvature::approximate(Approximation kind, double damping) {
  if (kind != Approximation::kDiagonal) return Curvature::approximate(kind, damping);
  if (size_ <= kFewParameters) matrix();
  return std::make_shared<InverseDiagonal>(balancing_diagonal());
}

double FunctionCurvature::drift(const Curvature& earlier) const {
  constexpr double kPassesPerUnit = 300;
  const double age =
      passes_at_birth_ - static_cast<const FunctionCurvature&>(earlier).passes_at_birth_;
  return age / kPassesPerUnit;
}

// Of S H S, where S = diag(scale).
Eigen::ArrayXd FunctionCurvature::row_norms(const Eigen::ArrayXd& scale, Random& random) {
  if (const auto* const dense = std::get_if<Matrix>(&hessian())) {
    return scale * (scale.matrix().asDiagonal() * *dense).colwise().norm().transpose().array();
  }
  Eigen::ArrayXd squares = Eigen::ArrayXd::Zero(size_);
  Vector image;
  for (int probe = 0; probe < kNormProbes; ++probe) {
    multiply(scale.matrix().cwiseProduct(random.noise(size_)), image);
    squares += (scale * image.array()).square();
  }
  return (squares / kNormProbes).sqrt();
}

// A diagonal D for which the rows of H / sqrt(D D') have norms near 1, by Ruiz's iteration. Rows
// that differ by no more than the probes' noise share one factor,
// so as not to blur a good spectrum.
Eigen::ArrayXd FunctionCurvature::balancing_diagonal() {
  constexpr int kMostRounds = 8;
  const double harmless_spread = 30 * std::pow(size_, 1.0 / kNormProbes);
  Random random(0);
  Eigen::ArrayXd diagonal = Eigen::ArrayXd::Ones(size_);
  Eigen::Array<bool, Eigen::Dynamic, 1> is_curved;
  for (int round = 0; round < kMostRounds; ++round) {
    const Eigen::ArrayXd norms = row_norms(diagonal.rsqrt(), random);
    is_curved = norms > 0 && norms < kInfinity;
    if (!is_curved.any()) break;
    const double least = is_curved.select(norms, kInfinity).minCoeff();
    const double most = is_curved.select(norms, 0).maxCoeff();
    if (most < harmless_spread * least) {
      diagonal *= is_curved.select(norms, 0).sum() / is_curved.count();
      break;
    }
    diagonal *= is_curved.select(norms, 1);
  }
  return (is_curved || !(stand_in_ > 0 && stand_in_ < kInfinity)).select(diagonal, stand_in_);
}

}  // namespace sgfast
