#include "data/categories.hpp"
#include "problems/class_pairs.hpp"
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

  bool prefers_gram(Index features) const override {
    const Design& design = linear_.design();
    const double length = std::min<double>(design.row_length(), features);
    const Index outputs = linear_.outputs();
    if (outputs > 1) return prefers_pairs(outputs * features, outputs * length, false);
    const double core = std::min(features, design.features() - levels());
    const double rows = std::min<double>(design.rows(), 36.0 * features);
    const double forming = rows * square(length) / (design.is_sparse() ? 2 : 64);
    // A quadratic's matrix serves every later iteration too.
    const double sweeps = linear_.loss().is_quadratic() && !design.is_sparse() ? 40 : 10;
    // Sparse columns stay in cache long after their matrix has left it.
    const double slowdown = design.is_sparse() ? std::max(core / 1000, 1.0) : 1;
    return core <= kLargestFactor &&
           beats_sweeps(forming + slowdown * features * square(core) / 40, sweeps * length);
  }

  bool prefers_entries(IndexSpan entries, bool may_sample) const override {
    return prefers_pairs(std::ssize(entries), length_among(entries), may_sample);
  }

  bool prefers_all(Index chosen) const override {
    constexpr Index kFewCoefficients = 600;
    if (linear_.outputs() > 1 && linear_.size() > kFewCoefficients) return false;
    return 2 * chosen > linear_.features() && prefers_gram(linear_.features());
  }

  // With one output: sparse columns with many rows each are often close to independent, unless they
  // are levels. With several: where most entries move, a sweep costs a dozen gradients.
  bool suits_secant(Index wanted, const Support& support) const override {
    constexpr Index kCostlySupport = 1500;
    const Design& design = linear_.design();
    if (design.rows() <= 2 * wanted) return false;
    if (linear_.outputs() == 1) {
      return design.is_sparse() && design.work() > 100 * design.features() &&
             !prefers_gram(wanted) && linear_.eliminated_features().size() == 0;
    }
    return design.intercept() && entries_of(support) > kCostlySupport &&
           2 * wanted > linear_.size() &&
           (design.is_sparse() || design.rows() > 40 * design.features());
  }

  std::unique_ptr<QuadraticModel> model(const Curvature& curvature, const Support& support,
                                        double damping, ModelForm form, bool may_sample) override {
    const Indices& features = support.features;
    const auto& rows = static_cast<const LinearCurvature&>(curvature);
    slowest_solve_ = slowest_solve();
    column_start_.reset();
    if (form == ModelForm::kGram && has_many_levels(features))
      return bordered_model(linear_, rows, features, damping, shift());
    if (form == ModelForm::kGram) {
      const bool samples = may_sample && (linear_.outputs() == 1 || gains_by_sampling(support));
      return gram_model(linear_, rows, support, damping, samples);
    }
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
  // Compares the `work` of a matrix with sweeps over the columns: a few, which read `length`
  // entries of each row in all, or as many as they have been seen to need.
  bool beats_sweeps(double work, double length) const {
    constexpr double kTrifle = 1e6;
    const Design& design = linear_.design();
    const double seen = 4 * slowest_solve() * linear_.outputs() * design.row_length();
    return work < kTrifle + design.rows() * std::max(length, seen);
  }

  bool prefers_pairs(Index count, double length, bool may_sample) const {
    const PairCosts costs(linear_.design(), linear_.outputs(), count, length);
    const double forming = may_sample ? std::min(costs.exact, costs.sampled) : costs.exact;
    const double solving = square(count) * (80 + count / 60.0);
    // Classes slow each other's sweeps, and most where the matrix would be hard to solve with.
    const double fewest_sweeps = std::min(6.0 * linear_.outputs(), 60.0);
    return count <= kLargestFactor && beats_sweeps(forming, fewest_sweeps * length) &&
           beats_sweeps(forming + solving, 200 * length);
  }

  // How many of these entries of x an average row meets.
  double length_among(IndexSpan entries) const {
    const ColumnMoments& moments = linear_.moments();
    double stored = 0;
    for (const Index entry : entries) stored += moments.stored[entry / linear_.outputs()];
    return stored / moments.total;
  }

  Index entries_of(const Support& support) const {
    return support.coordinates.empty() ? linear_.outputs() * std::ssize(support.features)
                                       : std::ssize(support.coordinates);
  }

  bool gains_by_sampling(const Support& support) const {
    const Index count = entries_of(support);
    const PairCosts costs(
        linear_.design(), linear_.outputs(), count,
        count * std::min(1.0, linear_.design().row_length() / support.features.size()));
    return costs.sampled < costs.exact;
  }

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
