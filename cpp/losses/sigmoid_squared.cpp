// (sigmoid(z) - y)^2
#include "losses/elementary.hpp"
#include "losses/nonconvex.hpp"

namespace sgfast {
namespace {

// sigmoid(z) - y without cancellation, and the sigmoid's first and second derivatives.
struct SigmoidError {
  SigmoidError(double target, double prediction, double odds) {
    const double side = std::copysign(1.0, prediction);
    const double unlikely = odds / (1 + odds);
    residual = (0.5 + 0.5 * side - target) - side * unlikely;
    rate = unlikely * (1 - unlikely);
    bend = side * rate * (2 * unlikely - 1);
  }

  double residual;
  double rate;
  double bend;
};

template <class Use>
void for_each_error(Block block, Use use) {
  BlockArray odds = -ConstSpan(block.prediction, block.rows).abs();
  decay(Span(odds.data(), block.rows));
#pragma omp simd
  for (Index i = 0; i < block.rows; ++i) {
    use(i, SigmoidError(block.target[i], block.prediction[i], odds[i]));
  }
}

class SigmoidSquared final : public Loss {
 public:
  void evaluate(Block block, double* value, double* slope) const override {
    for_each_error(block, [=](Index i, SigmoidError error) {
      value[i] = square(error.residual);
      slope[i] = 2 * error.residual * error.rate;
    });
  }

  void curvature(Block block, double* curvature) const override {
    for_each_error(block, [=](Index i, SigmoidError error) {
      curvature[i] = 2 * (square(error.rate) + error.residual * error.bend);
    });
  }

  double sample(double target, const double* prediction, double* slope) const override {
    constexpr double kLargestCurvature = 0.155;
    const SigmoidError error(target, *prediction, std::exp(-std::abs(*prediction)));
    *slope = 2 * error.residual * error.rate;
    return kLargestCurvature;
  }

  bool has_linear_tails() const override { return true; }
};

}  // namespace

std::shared_ptr<Loss> sigmoid_squared_loss() { return std::make_shared<SigmoidSquared>(); }

}  // namespace sgfast
