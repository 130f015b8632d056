// Losses of the residual r = prediction - target.
#include <algorithm>
#include <cmath>

#include "losses/loss.hpp"

namespace sgfast {
namespace {

auto residuals(Block block) {
  return ConstSpan(block.prediction, block.rows) - ConstSpan(block.target, block.rows);
}

// r^2 / 2
class Squared final : public DualLoss {
 public:
  void evaluate(Block block, double* value, double* slope) const override {
    Span(value, block.rows) = 0.5 * residuals(block).square();
    Span(slope, block.rows) = residuals(block);
  }

  void curvature(Block block, double* curvature) const override {
    Span(curvature, block.rows).setOnes();
  }

  double sample(double target, const double* prediction, double* slope) const override {
    *slope = *prediction - target;
    return 1;
  }

  bool is_quadratic() const override { return true; }

  double dual_step(double target, const double* prediction, double leverage, const double* dual,
                   double* change) const override {
    *change = (target - *prediction - *dual) / (1 + leverage);
    return fenchel_gap(target, prediction, dual);
  }

  double fenchel_gap(double target, const double* prediction, const double* dual) const override {
    return 0.5 * square(target - *prediction - *dual);
  }
};

// r^2 / 2 up to |r| = delta, and linear beyond.
class Huber final : public Loss {
 public:
  explicit Huber(double delta) : delta_(delta) {}

  void evaluate(Block block, double* value, double* slope) const override {
    const BlockArray clipped = residuals(block).max(-delta_).min(delta_);
    Span(value, block.rows) = clipped * (residuals(block) - 0.5 * clipped);
    Span(slope, block.rows) = clipped;
  }

  void curvature(Block block, double* curvature) const override {
    Span(curvature, block.rows) = (residuals(block).abs() <= delta_).cast<double>();
  }

  double sample(double target, const double* prediction, double* slope) const override {
    const double residual = *prediction - target;
    *slope = std::clamp(residual, -delta_, delta_);
    return delta_ / std::max(std::abs(residual), delta_);
  }

  bool has_linear_tails() const override { return true; }
  bool has_kinks() const override { return true; }
  double to_kink(double target, double prediction) const override {
    return std::copysign(delta_, prediction - target) - (prediction - target);
  }

 private:
  double delta_;
};

}  // namespace

std::shared_ptr<Loss> squared_loss() { return std::make_shared<Squared>(); }
std::shared_ptr<Loss> huber_loss(double delta) { return std::make_shared<Huber>(delta); }

}  // namespace sgfast
