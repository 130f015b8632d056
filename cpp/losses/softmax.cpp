// log(sum_k exp(z_k)) - z_y. In the dual, onehot(y) - dual is a probability vector.
#include "losses/elementary.hpp"
#include "losses/loss.hpp"

namespace sgfast {
namespace {

class Softmax final : public DualLoss {
 public:
  explicit Softmax(Index classes) : classes_(classes) {}

  Index outputs() const override { return classes_; }

  bool saturates() const override { return true; }

  void evaluate(Block block, double* value, double* slope) const override {
    const BlockArray tops = exponentiate(block, slope);
    BlockArray excess(block.rows);
    for (Index i = 0; i < block.rows; ++i) {
      const auto label = static_cast<Index>(block.target[i]);
      value[i] = tops[i] - block.prediction[i * classes_ + label];
      excess[i] = to_slopes(label, slope + i * classes_);
    }
    Span(value, block.rows) += log_one_plus(excess);
  }

  void curvature(Block block, double* curvature) const override {
    exponentiate(block, curvature);
    for (Index i = 0; i < block.rows; ++i) {
      Span row(curvature + i * classes_, classes_);
      row *= 1 / row.sum();
    }
  }

  double sample(double target, const double* prediction, double* slope) const override {
    exponentiate({1, &target, prediction}, slope);
    to_slopes(static_cast<Index>(target), slope);
    return std::min(-2 * slope[static_cast<Index>(target)], 0.5);
  }

  // A Newton step on the simplex, with each class's curvature taken
  // at the larger of its primal and dual probabilities.
  double dual_step(double target, const double* prediction, double leverage, const double* dual,
                   double* change) const override {
    const auto label = static_cast<Index>(target);
    const auto held = [&](Index k) { return static_cast<double>(k == label) - dual[k]; };
    double* const primal = change;
    curvature({1, &target, prediction}, primal);

    double imbalance = 0;
    double mobility = 0;
    double gap = 0;
#pragma omp simd reduction(+ : imbalance, mobility, gap)
    for (Index k = 0; k < classes_; ++k) {
      const double larger = std::max(std::max(primal[k], held(k)), kEpsilon);
      const double damping = 1 / (1 + leverage * larger);
      imbalance += (primal[k] - held(k)) * damping;
      mobility += larger * damping;
      gap += square(primal[k] - held(k)) / (2 * larger);
    }
    const double multiplier = imbalance / mobility;
    double total = 0;
#pragma omp simd reduction(+ : total)
    for (Index k = 0; k < classes_; ++k) {
      const double larger = std::max(primal[k], held(k));
      const double move = (primal[k] - held(k) - multiplier * larger) / (1 + leverage * larger);
      primal[k] = std::max(held(k) + move, 0.1 * std::min(primal[k], held(k)));
      total += primal[k];
    }
    for (Index k = 0; k < classes_; ++k) change[k] = held(k) - primal[k] / total;
    return gap;
  }

  double fenchel_gap(double target, const double* prediction, const double* dual) const override {
    const ConstSpan z(prediction, classes_);
    const double top = z.maxCoeff();
    const double log_total = top + std::log((z - top).max(-kTail).exp().sum());
    double gap = 0;
    for (Index k = 0; k < classes_; ++k) {
      const double held = static_cast<double>(k == static_cast<Index>(target)) - dual[k];
      if (held > 0) gap += held * (std::log(held) - z[k] + log_total);
    }
    return std::max(gap, 0.0);
  }

 private:
  // Writes exp(z - max z) for each row, and returns the maxima.
  BlockArray exponentiate(Block block, double* result) const {
    BlockArray tops(block.rows);
    for (Index i = 0; i < block.rows; ++i) {
      const ConstSpan z(block.prediction + i * classes_, classes_);
      tops[i] = z.maxCoeff();
      Span(result + i * classes_, classes_) = z - tops[i];
    }
    decay(Span(result, block.rows * classes_));
    return tops;
  }

  // Turns a row's exponentials into slopes, and returns their sum less 1. Summing the other classes
  // apart keeps every digit of a nearly perfect fit.
  double to_slopes(Index label, double* row) const {
    Span exponentials(row, classes_);
    const double own = std::exchange(row[label], 0);
    const double others = exponentials.sum();
    row[label] = -others;
    exponentials *= 1 / (own + others);
    return others + (own - 1);
  }

  Index classes_;
};

}  // namespace

std::shared_ptr<Loss> softmax_loss(Index classes) { return std::make_shared<Softmax>(classes); }

}  // namespace sgfast
