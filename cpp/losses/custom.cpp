// The user's own loss, as machine code for one row or as Python for a block.
#include <atomic>
#include <cmath>

#include "losses/nonconvex.hpp"

namespace sgfast {
namespace {

// With no bound to go by: where the loss is nearly straight,
// a step stays within the row's own scale.
double safe_curvature(double target, double prediction, double slope, double curvature) {
  const double scale = 1 + std::abs(prediction) + std::abs(target);
  return std::max(std::abs(curvature), std::abs(slope) / scale);
}

class CustomLoss : public Loss {
 public:
  void curvature(Block block, double* curvature) const final {
    compute_curvature(block, curvature);
    if (!(ConstSpan(curvature, block.rows).minCoeff() >= 0)) has_bent_down = true;
  }

  mutable std::atomic<bool> has_bent_down = false;

 private:
  virtual void compute_curvature(Block block, double* curvature) const = 0;
};

class CompiledLoss final : public CustomLoss {
 public:
  explicit CompiledLoss(RowCallback callback) : callback_(callback) {}

  void evaluate(Block block, double* value, double* slope) const override {
    double derivatives[2] = {};
    for (Index i = 0; i < block.rows; ++i) {
      value[i] = callback_(block.prediction[i], block.target[i], derivatives);
      slope[i] = derivatives[0];
    }
  }

  void compute_curvature(Block block, double* curvature) const override {
    double derivatives[2] = {};
    for (Index i = 0; i < block.rows; ++i) {
      callback_(block.prediction[i], block.target[i], derivatives);
      curvature[i] = derivatives[1];
    }
  }

  double sample(double target, const double* prediction, double* slope) const override {
    double derivatives[2] = {};
    callback_(*prediction, target, derivatives);
    const double safe = safe_curvature(target, *prediction, derivatives[0], derivatives[1]);
    *slope = derivatives[0];
    return safe;
  }

 private:
  RowCallback callback_;
};

class InterpretedLoss final : public CustomLoss {
 public:
  explicit InterpretedLoss(BlockCallback callback) : callback_(std::move(callback)) {}

  void evaluate(Block block, double* value, double* slope) const override {
    callback_(block, value, slope, nullptr);
  }

  void compute_curvature(Block block, double* curvature) const override {
    callback_(block, nullptr, nullptr, curvature);
  }

  double sample(double target, const double* prediction, double* slope) const override {
    double safe = 0;
    sample_block({1, &target, prediction}, slope, &safe);
    return safe;
  }

  void sample_block(Block block, double* slope, double* safe) const override {
    callback_(block, nullptr, slope, safe);
    for (Index i = 0; i < block.rows; ++i) {
      safe[i] = safe_curvature(block.target[i], block.prediction[i], slope[i], safe[i]);
    }
  }

  bool is_interpreted() const override { return true; }

 private:
  BlockCallback callback_;
};

}  // namespace

std::shared_ptr<Loss> compiled_loss(RowCallback callback) {
  return std::make_shared<CompiledLoss>(callback);
}

std::shared_ptr<Loss> interpreted_loss(BlockCallback callback) {
  return std::make_shared<InterpretedLoss>(std::move(callback));
}

bool is_convex_so_far(const Loss& loss) {
  const auto* const custom = dynamic_cast<const CustomLoss*>(&loss);
  return custom != nullptr && !custom->has_bent_down;
}

}  // namespace sgfast
