// Half the Tweedie unit deviance under a log link. With t = z - log y, a = 2 - power, b = 1 - power
// and E(x) = exp(x) - 1 - x, it is y^a (E(a t) / a - E(b t) / b); at y = 0 it is exp(a z) / a.
// In this form huge counts lose no digits to cancellation.
#include <algorithm>
#include <cmath>

#include "losses/loss.hpp"

namespace sgfast {
namespace {

// E(x), given exp(x).
double exponential_remainder(double x, double exp_x) {
  const double series =
      x * x *
      (1. / 2 + x * (1. / 6 + x * (1. / 24 + x * (1. / 120 + x * (1. / 720 + x * (1. / 5040))))));
  return std::abs(x) < 0.02 ? series : exp_x - 1 - x;
}

class Tweedie final : public Loss {
 public:
  explicit Tweedie(double power) : a_(2 - power), b_(1 - power) {}

  void evaluate(Block block, double* value, double* slope) const override {
    const ConstSpan y(block.target, block.rows);
    const BlockArray base = y + (y == 0).cast<double>();
    const BlockArray log_y = base.log();
    const BlockArray t = ConstSpan(block.prediction, block.rows) - log_y;
    const BlockArray size = a_ == 1 ? base : exponential(a_, log_y);
    const BlockArray rising = exponential(a_, t);
    const BlockArray falling = exponential(b_, t);
    const double a = a_;
    const double b = b_;
    const double over_a = a == 0 ? 0 : 1 / a;
    const double over_b = b == 0 ? 0 : 1 / b;
#pragma omp simd
    for (Index i = 0; i < block.rows; ++i) {
      const double up = exponential_remainder(a * t[i], rising[i]);
      const double down = exponential_remainder(b * t[i], falling[i]);
      const double deviance = size[i] * (over_a * up - over_b * down);
      const double difference =
          size[i] * (std::abs(t[i]) < 0.1 ? t[i] + up - down : rising[i] - falling[i]);
      value[i] = y[i] > 0 ? deviance : over_a * rising[i];
      slope[i] = y[i] > 0 ? difference : rising[i];
    }
  }

  void curvature(Block block, double* curvature) const override {
    const BlockArray z = ConstSpan(block.prediction, block.rows);
    const ConstSpan y(block.target, block.rows);
    // A row with y = 0 may lie so far below that its falling term would be 0 times infinity.
    const BlockArray falling = y * exponential(b_, (y > 0).select(z, 0));
    Span(curvature, block.rows) = a_ * exponential(a_, z) - b_ * falling;
  }

  double sample(double target, const double* prediction, double* slope) const override {
    const double rising = a_ == 0 ? 1 : std::exp(a_ * *prediction);
    const double falling = b_ == 0 || target == 0 ? target : target * std::exp(b_ * *prediction);
    *slope = rising - falling;
    return (std::abs(a_) + std::abs(b_)) * std::max(rising, falling);
  }

 private:
  static BlockArray exponential(double rate, const BlockArray& x) {
    if (rate == 0) return BlockArray::Ones(x.size());
    return (rate * x).exp();
  }

  double a_;
  double b_;
};

}  // namespace

std::shared_ptr<Loss> tweedie_loss(double power) { return std::make_shared<Tweedie>(power); }

}  // namespace sgfast
