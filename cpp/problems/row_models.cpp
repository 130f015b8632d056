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

  // Compares forming and factoring the matrix with sweeps over the columns: a few, or as many as
  // they have been seen to need. A quadratic's matrix serves every later iteration too.
  bool prefers_gram(Index features, Index /*updates*/) const override {
    constexpr double kLargest = 5000;
    constexpr double kTrifle = 1e6;
    const Design& design = linear_.design();
    const double outputs = linear_.outputs();
    const double length = std::min<double>(design.row_length(), features);
    const double rows =
        outputs > 1 ? design.rows() : std::min<double>(design.rows(), 36.0 * features);
    const double forming = rows * square(length * outputs) / (design.is_sparse() ? 2 : 64);
    const double factoring = std::pow(features * outputs, 3) / 40;
    const double sweeps = linear_.loss().is_quadratic() && !design.is_sparse() ? 40 : 10;
    if (column_start_) slowest_solve_ = std::max(slowest_solve_, linear_.passes - *column_start_);
    return features * outputs <= kLargest &&
           forming + factoring <
               kTrifle + outputs * design.rows() *
                             std::max(sweeps * length, 4 * slowest_solve_ * design.row_length());
  }

  bool prefers_all(Index chosen, Index updates) const override {
    return 2 * chosen > linear_.features() && prefers_gram(linear_.features(), updates);
  }

  std::unique_ptr<QuadraticModel> model(const Curvature& curvature, const Indices& features,
                                        double damping, bool uses_gram, bool may_sample) override {
    const auto& rows = static_cast<const LinearCurvature&>(curvature);
    column_start_ = uses_gram ? std::nullopt : std::optional(linear_.passes + 4);
    return uses_gram ? gram_model(linear_, rows, features, damping, may_sample)
                     : column_model(linear_, rows, features, damping, store_);
  }

  Vector shift() override { return full_feature_shift(linear_); }

 private:
  LinearObjective& linear_;
  std::optional<StoredColumns> store_;
  std::optional<double> column_start_;  // In passes, less those that any iteration takes.
  mutable double slowest_solve_ = 0;
};

}  // namespace

std::unique_ptr<ModelSource> row_models(LinearObjective& objective) {
  return std::make_unique<RowModels>(objective);
}

}  // namespace sgfast
