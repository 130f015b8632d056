// Losses of the shortfall s = 1 - target * prediction. In the dual, a = target * dual.
#include <algorithm>
#include <cmath>

#include "losses/loss.hpp"

namespace sgfast {
namespace {

BlockArray shortfalls(Block block) {
  return (1 - ConstSpan(block.target, block.rows) * ConstSpan(block.prediction, block.rows))
      .max(0.0);
}

// max(0, s), with a in [0, 1].
class Hinge final : public DualLoss {
 public:
  void evaluate(Block block, double* value, double* slope) const override {
    const BlockArray shortfall = shortfalls(block);
    Span(value, block.rows) = shortfall;
    Span(slope, block.rows) = -ConstSpan(block.target, block.rows) * (shortfall > 0).cast<double>();
  }

  void curvature(Block block, double* curvature) const override {
    Span(curvature, block.rows).setZero();
  }

  double sample(double target, const double* prediction, double* slope) const override {
    const double shortfall = 1 - target * *prediction;
    *slope = shortfall > 0 ? -target : 0;
    return 1 / std::max(shortfall, 1.0);
  }

  double dual_step(double target, const double* prediction, double leverage, const double* dual,
                   double* change) const override {
    const double shortfall = 1 - target * *prediction;
    const double a = target * *dual;
    const double next = leverage > 0 ? std::clamp(a + shortfall / leverage, 0.0, 1.0)
                                     : static_cast<double>(shortfall > 0);
    *change = target * (next - a);
    return fenchel_gap(target, prediction, dual);
  }

  double fenchel_gap(double target, const double* prediction, const double* dual) const override {
    const double shortfall = 1 - target * *prediction;
    return std::max(shortfall, 0.0) - target * *dual * shortfall;
  }
};

// max(0, s)^2, with a >= 0.
class SquaredHinge final : public DualLoss {
 public:
  void evaluate(Block block, double* value, double* slope) const override {
    const BlockArray shortfall = shortfalls(block);
    Span(value, block.rows) = shortfall.square();
    Span(slope, block.rows) = -2 * ConstSpan(block.target, block.rows) * shortfall;
  }

  void curvature(Block block, double* curvature) const override {
    Span(curvature, block.rows) = 2 * (shortfalls(block) > 0).cast<double>();
  }

  double sample(double target, const double* prediction, double* slope) const override {
    *slope = -2 * target * std::max(1 - target * *prediction, 0.0);
    return 2;
  }

  bool has_kinks() const override { return true; }
  double to_kink(double target, double prediction) const override { return target - prediction; }

  double dual_step(double target, const double* prediction, double leverage, const double* dual,
                   double* change) const override {
    const double shortfall = 1 - target * *prediction;
    const double a = target * *dual;
    const double next = std::max(a + (shortfall - 0.5 * a) / (leverage + 0.5), 0.0);
    *change = target * (next - a);
    return fenchel_gap(target, prediction, dual);
  }

  double fenchel_gap(double target, const double* prediction, const double* dual) const override {
    const double shortfall = 1 - target * *prediction;
    const double a = target * *dual;
    return square(std::max(shortfall, 0.0) - 0.5 * a) - a * std::min(shortfall, 0.0);
  }
};

}  // namespace

std::shared_ptr<Loss> hinge_loss() { return std::make_shared<Hinge>(); }
std::shared_ptr<Loss> squared_hinge_loss() { return std::make_shared<SquaredHinge>(); }

}  // namespace sgfast
