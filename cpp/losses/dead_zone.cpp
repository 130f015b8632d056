#include "losses/dead_zone.hpp"

#include <algorithm>
#include <cmath>

namespace sgfast {
namespace {

class DeadZoneLoss final : public Loss {
 public:
  explicit DeadZoneLoss(DeadZone shape) : shape_(shape) {}

  void evaluate(Block block, double* value, double* slope) const override {
    for (Index i = 0; i < block.rows; ++i) {
      const double s = std::max(distance(block.target[i], block.prediction[i]), 0.0);
      const double bent = std::min(s, shape_.knee);
      value[i] = shape_.knee == 0 ? s : bent * (2 * s - bent);
      sample(block.target[i], block.prediction + i, slope + i);
    }
  }

  void curvature(Block block, double* curvature) const override {
    for (Index i = 0; i < block.rows; ++i) {
      const double s = distance(block.target[i], block.prediction[i]);
      curvature[i] = 0 < s && s <= shape_.knee ? 2 : 0;
    }
  }

  double sample(double target, const double* prediction, double* slope) const override {
    const double s = distance(target, *prediction);
    const double sign = outward(target, *prediction);
    if (shape_.knee == 0) {
      // The edge itself counts as outside, or a perceptron would never leave 0.
      *slope = s >= 0 ? sign : 0;
      return 1 / std::max(s, shape_.reach);
    }
    *slope = 2 * std::clamp(s, 0.0, shape_.knee) * sign;
    return s > shape_.knee ? 2 * shape_.knee / s : 2;
  }

  bool has_linear_tails() const override { return std::isfinite(shape_.knee); }
  bool has_kinks() const override { return shape_.knee > 0; }
  double to_kink(double target, double prediction) const override {
    const double s = distance(target, prediction);
    return (2 * s < shape_.knee ? -s : shape_.knee - s) * outward(target, prediction);
  }

 private:
  double outward(double target, double prediction) const {
    return shape_.is_residual ? std::copysign(1.0, prediction - target) : -target;
  }
  double distance(double target, double prediction) const {
    return shape_.is_residual ? std::abs(prediction - target) - shape_.edge
                              : shape_.edge - target * prediction;
  }

  DeadZone shape_;
};

}  // namespace

std::shared_ptr<Loss> dead_zone_loss(DeadZone shape) {
  return std::make_shared<DeadZoneLoss>(shape);
}

}  // namespace sgfast
