#include "data/categories.hpp"
#include "problems/quadratic_model.hpp"

namespace sgfast {
namespace {

class RowModels final : public ModelSource {
 public:
  explicit RowModels(LinearObjective& objective) : linear_(objective) {}

  double cheap_features() const override {
    const Design& design = linear_.design();
    if (levels() > 0) return 500 + levels();
    return design.is_sparse() ? 500
                              : std::max(100.0, std::cbrt(5.0 * design.rows() * design.features()));
  }

  // Compares forming and factoring the matrix with sweeps over the columns: a few, or as many as
  // they have been seen to need. A quadratic's matrix serves every later iteration too.
  bool prefers_gram(Index features) const override {
    constexpr double kLargest = 5000;
    constexpr double kTrifle = 1e6;
    const Design& design = linear_.design();
    const double outputs = linear_.outputs();
    const double core = outputs * std::min(features, design.features() - levels());
    const double length = std::min<double>(design.row_length(), features);
    const double rows =
        outputs > 1 ? design.rows() : std::min<double>(design.rows(), 36.0 * features);
    const double forming = rows * square(length * outputs) / (design.is_sparse() ? 2 : 64);
    const double factoring = features * outputs * square(core) / 40;
    const double sweeps = linear_.loss().is_quadratic() && !design.is_sparse() ? 40 : 10;
    return core <= kLargest &&
           forming + factoring <
               kTrifle + outputs * design.rows() *
                             std::max(sweeps * length, 4 * slowest_solve() * design.row_length());
  }

  bool prefers_all(Index chosen) const override {
    return 2 * chosen > linear_.features() && prefers_gram(linear_.features());
  }

  // Sparse columns with many rows each are often close to independent, unless they are levels.
  bool suits_secant(Index wanted) const override {
    const Design& design = linear_.design();
    return design.is_sparse() && linear_.outputs() == 1 && design.rows() > 2 * wanted &&
           design.work() > 100 * design.features() && !prefers_gram(wanted) &&
           linear_.eliminated_features().size() == 0;
  }

  std::unique_ptr<QuadraticModel> model(const Curvature& curvature, const Indices& features,
                                        double damping, ModelForm form, bool may_sample) override {
    const auto& rows = static_cast<const LinearCurvature&>(curvature);
    slowest_solve_ = slowest_solve();
    column_start_.reset();
    if (form == ModelForm::kGram && has_many_levels(features))
      return bordered_model(linear_, rows, features, damping, shift());
    if (form == ModelForm::kGram) return gram_model(linear_, rows, features, damping, may_sample);
    if (form == ModelForm::kSecant) return secant_model(linear_, rows, damping);
    column_start_ = linear_.passes + 4;
    if (linear_.outputs() > 1) return class_columns(linear_, rows, features, cache());
    return centred_columns(linear_, rows, features, damping, cache());
  }

  Vector shift() override { return cache().shift(); }

  std::span<const Indices> categories() override {
    if (!categories_) categories_ = complete_categories(linear_.design());
    return *categories_;
  }

 private:
  Index levels() const { return linear_.outputs() == 1 ? linear_.eliminated_features().size() : 0; }
  bool has_many_levels(const Indices& features) const {
    return levels() > 0 && std::ranges::count_if(features, [&](Index j) {
                             return linear_.eliminated_features().contains(j);
                           }) > 100;
  }
  ColumnCache& cache() { return cache_ ? *cache_ : cache_.emplace(linear_); }

  double slowest_solve() const {
    return std::max(slowest_solve_, column_start_ ? linear_.passes - *column_start_ : 0);
  }

  LinearObjective& linear_;
  std::optional<ColumnCache> cache_;
  std::optional<std::vector<Indices>> categories_;
  std::optional<double> column_start_;  // In passes, less those that any iteration takes.
  double slowest_solve_ = 0;
};

}  // namespace

std::unique_ptr<ModelSource> row_models(LinearObjective& objective) {
  return std::make_unique<RowModels>(objective);
}

}  // namespace sgfast
