#include "problems/quadratic_model.hpp"
#include "problems/row_metric.hpp"

namespace sgfast {
namespace {

class RowModels final : public ModelSource {
 public:
  explicit RowModels(LinearObjective& objective) : linear_(objective) {}

  double cheap_features() const override {
    const Design& design = linear_.design();
    return design.is_sparse() ? 500
                              : std::max(100.0, std::cbrt(5.0 * design.rows() * design.features()));
  }

  // Compares forming and factoring the matrix with some dozens of sweeps over the columns.
  bool prefers_gram(Index features, Index updates) const override {
    constexpr double kLargest = 4000;
    constexpr double kSweeps = 10;
    constexpr double kTrifle = 1e6;
    const Design& design = linear_.design();
    const double outputs = linear_.outputs();
    const double length = std::min<double>(design.row_length(), features);
    const double rows =
        outputs > 1 ? design.rows() : std::min<double>(design.rows(), 36.0 * features);
    const double forming = rows * square(length * outputs) / (design.is_sparse() ? 2 : 64);
    const double factoring = std::pow(features * outputs, 3) / 40;
    const double patience = kSweeps * (1 + square(updates / 10.0));
    return features * outputs <= kLargest &&
           forming + factoring < kTrifle + patience * outputs * design.rows() * length;
  }

  bool prefers_all(Index chosen, Index updates) const override {
    return 2 * chosen > linear_.features() && prefers_gram(linear_.features(), updates);
  }

  std::unique_ptr<QuadraticModel> model(const Curvature& curvature, const Indices& features,
                                        double damping, bool uses_gram, bool may_sample) override {
    const auto& rows = static_cast<const LinearCurvature&>(curvature);
    return uses_gram ? gram_model(linear_, rows, features, damping, may_sample)
                     : column_model(linear_, rows, features, damping, store_);
  }

  Vector shift() override { return full_feature_shift(linear_); }

 private:
  LinearObjective& linear_;
  std::optional<StoredColumns> store_;
};

}  // namespace

std::unique_ptr<ModelSource> row_models(LinearObjective& objective) {
  return std::make_unique<RowModels>(objective);
}

}  // namespace sgfast
