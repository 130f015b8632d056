#include "solvers/isolated_minimum.hpp"

#include <cmath>

#include "linalg/factor.hpp"

namespace sgfast {

double isolated_minimum_gap(Residuals& residuals, const Fit& fit, const Indices& varying) {
  constexpr double kRise = 1e-7;  // Far above rounding, yet still quadratic.
  constexpr double kLeastEigenvalue = 1e-4;
  const auto rise = [&](const Vector& step) {
    const Vector x = fit.x + step;
    if (x != residuals.clip(x)) return kInfinity;
    const double ratio = residuals.at(x).norm() / fit.norm;
    return std::isfinite(ratio) ? square(ratio) - 1 : kInfinity;
  };

  // Each parameter is measured in a step along which the value rises by about kRise.
  const Index count = std::ssize(varying);
  Matrix steps = Matrix::Zero(fit.x.size(), count), hessian = Matrix::Zero(count, count);
  Vector gradient(count);
  for (Index k = 0; k < count; ++k) {
    const double size = std::abs(fit.x[varying[k]]);
    double& step = steps(varying[k], k) = size > 0 ? 1e-4 * size : 1e-4;
    for (int tries = 0;; ++tries) {
      const double ahead = rise(steps.col(k)), behind = rise(-steps.col(k));
      gradient[k] = (ahead - behind) / 2;
      const double bend = hessian(k, k) = ahead + behind;
      if (kRise / 4 < bend && bend < 4 * kRise) break;
      if (tries == 30 || bend < -kRise || step > 10 * std::max(size, 1.0)) return kInfinity;
      step *= std::clamp(std::sqrt(kRise / std::abs(bend)), 0.01, 30.0);
    }
    for (Index other = 0; other < k; ++other) {
      const Vector both = steps.col(k) + steps.col(other);
      hessian(k, other) = (rise(both) + rise(-both) - hessian(k, k) - hessian(other, other)) / 2;
    }
  }
  if (count == 0 || !hessian.allFinite()) return kInfinity;
  const Factor factor = cholesky(hessian, hessian.diagonal(), 0);
  if (factor.ridge > 0 || factor.weakest().eigenvalue < kLeastEigenvalue) return kInfinity;
  return gradient.dot(factor.solve(gradient)) / 2;
}

}  // namespace sgfast
