// log(1 + exp(z)) - y z, less the entropy of y. In the dual, y - dual is a probability.
#include "losses/elementary.hpp"
#include "losses/loss.hpp"

namespace sgfast {
namespace {

// exp(-|z|): the odds of the less likely class.
BlockArray odds_against(Block block) {
  BlockArray odds = -ConstSpan(block.prediction, block.rows).abs();
  decay(Span(odds.data(), block.rows));
  return odds;
}

// sigmoid(z) - y, without cancellation when the two are close to 1.
double slope_of(double target, double prediction, double odds) {
  const double side = std::copysign(1.0, prediction);
  return (0.5 + 0.5 * side - target) - side * odds / (1 + odds);
}

class Logistic final : public DualLoss {
 public:
  bool saturates() const override { return true; }

  void evaluate(Block block, double* value, double* slope) const override {
    const ConstSpan y(block.target, block.rows);
    const ConstSpan z(block.prediction, block.rows);
    const BlockArray odds = odds_against(block);
    Span values(value, block.rows);
    values = log_one_plus(odds) + (1 - y) * z.max(0.0) - y * z.min(0.0);
    if ((y * (1 - y)).maxCoeff() > 0) {
      constexpr double kTiny = 1e-300;
      values = (values + y * y.max(kTiny).log() + (1 - y) * (1 - y).max(kTiny).log()).max(0.0);
    }
#pragma omp simd
    for (Index i = 0; i < block.rows; ++i) slope[i] = slope_of(y[i], z[i], odds[i]);
  }

  void curvature(Block block, double* curvature) const override {
    const BlockArray odds = odds_against(block);
    Span(curvature, block.rows) = odds / (1 + odds).square();
  }

  double sample(double target, const double* prediction, double* slope) const override {
    const double odds = std::exp(-std::abs(*prediction));
    *slope = slope_of(target, *prediction, odds);
    // A well-fitted row may move by 1, over which its curvature changes little.
    return std::min(std::max(odds, std::abs(*slope)), 0.25);
  }

  // Moves towards minus the slope, damped by the largest curvature on the way. That needs no
  // logarithm, always ascends, and becomes the exact step as the row converges.
  double dual_step(double target, const double* prediction, double leverage, const double* dual,
                   double* change) const override {
    const double slope = slope_of(target, *prediction, std::exp(-std::abs(*prediction)));
    const double primal = target + slope;
    const double held = target - *dual;
    const double steepest = std::clamp(0.5, std::min(primal, held), std::max(primal, held));
    const double curvature = steepest * (1 - steepest);
    *change = (-slope - *dual) / (1 + leverage * curvature);
    return square(slope + *dual) / (2 * std::max(curvature, kEpsilon));
  }

  double fenchel_gap(double target, const double* prediction, const double* dual) const override {
    const double odds = std::exp(-std::abs(*prediction));
    const double log_likely = -std::log1p(odds);
    const double held = *prediction < 0 ? target - *dual : (1 - target) + *dual;
    return relative_entropy(held, odds / (1 + odds), log_likely - std::abs(*prediction)) +
           relative_entropy(1 - held, 1 / (1 + odds), log_likely);
  }
};

}  // namespace

std::shared_ptr<Loss> logistic_loss() { return std::make_shared<Logistic>(); }

}  // namespace sgfast
