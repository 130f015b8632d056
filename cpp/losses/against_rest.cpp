#include "losses/against_rest.hpp"

#include <stdexcept>

namespace sgfast {
namespace {

class AgainstRest final : public Loss {
 public:
  AgainstRest(std::shared_ptr<const Loss> binary, double other_target, Range classes)
      : binary_(std::move(binary)), targets_{other_target, 1}, classes_(classes) {}

  Index outputs() const override { return classes_.size(); }

  void evaluate(Block block, double* value, double* slope) const override {
    using Column = Eigen::Map<Eigen::ArrayXd, 0, Eigen::InnerStride<>>;
    const auto predictions = RowMatrix::Map(block.prediction, block.rows, outputs());
    BlockArray values(block.rows);
    BlockArray slopes(block.rows);
    Span(value, block.rows).setZero();
    for (Index k = 0; k < outputs(); ++k) {
      const BlockArray column = predictions.col(k);
      const BlockArray targets =
          ConstSpan(block.target, block.rows).unaryExpr([&](double y) { return target_of(y, k); });
      binary_->evaluate({block.rows, targets.data(), column.data()}, values.data(), slopes.data());
      Span(value, block.rows) += values;
      Column(slope + k, block.rows, Eigen::InnerStride<>(outputs())) = slopes;
    }
  }

  void curvature(Block /*block*/, double* /*curvature*/) const override {
    throw std::logic_error("classes against the rest have no joint Hessian");
  }

  // Returns the classes' mean safe curvature, from which their shared step is derived. That would
  // not guard each of them, so `guarded_sample` does not use it.
  double sample(double target, const double* prediction, double* slope) const override {
    double total = 0;
    for (Index k = 0; k < outputs(); ++k)
      total += binary_->sample(target_of(target, k), prediction + k, slope + k);
    return total / outputs();
  }

  void guarded_sample(double target, const double* prediction, double reach,
                      double* slope) const override {
    for (Index k = 0; k < outputs(); ++k) {
      const double curvature = binary_->sample(target_of(target, k), prediction + k, slope + k);
      slope[k] /= std::max(1.0, reach * curvature);
    }
  }

 private:
  double target_of(double label, Index output) const {
    return targets_[static_cast<Index>(label) == classes_.begin + output ? 1 : 0];
  }

  std::shared_ptr<const Loss> binary_;
  double targets_[2];
  Range classes_;
};

}  // namespace

std::shared_ptr<Loss> against_rest_loss(std::shared_ptr<const Loss> binary, double other_target,
                                        Range classes) {
  return std::make_shared<AgainstRest>(std::move(binary), other_target, classes);
}

}  // namespace sgfast
