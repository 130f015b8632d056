#include "data/gram.hpp"
#include "problems/column_model.hpp"

namespace sgfast {
namespace {

constexpr double kLeast = 1e-50;

// The state is the move of each class's predictions, and then the mean of those
// moves under the class probabilities.
class ClassColumns final : public ColumnModel {
 public:
  ClassColumns(LinearObjective& objective, ColumnCache& cache, const Indices& features,
               const Vector& probabilities)
      : ColumnModel(objective, cache, features, probabilities.size() + objective.samples()),
        probabilities_(as_table(probabilities, objective.outputs()).array().max(kLeast)) {
    // Only a row's own class needs a full trace. On the others, one huge entry would pin a weight.
    for (Index i = 0; i < rows_; ++i) {
      double& own = probabilities_(i, static_cast<Index>(objective.data().target[i]));
      own = std::max(own, kTrace);
    }
    probabilities_.colwise() /= probabilities_.rowwise().sum().eval();
    weights_ = probabilities_.colwise() * objective.weights().array();
    share_out(diagonal.size(), std::identity(), [&](int, Index j) {
      const double* const weights = &weights_(0, j % classes);
      const double* const p = &probabilities_(0, j % classes);
      diagonal[j] =
          sum_over(j, [=](Index i, double x) { return square(x) * weights[i] * (1 - p[i]); });
    });
  }

 private:
  // The sum of term(row, value) over a column's entries.
  template <class Term>
  double sum_over(Index j, Term term) const {
    return with_entries(columns_[j / classes], rows_, [&](auto entries) {
      return sum_entries(entries,
                         [=](Index n) { return term(entries.column(n), entries.value(n)); });
    });
  }

  double read(Index j, const Vector& state) const override {
    const Index first = j % classes * rows_;
    const double* const weights = &weights_(first);
    const double* const moves = &state[first];
    const double* const means = &state[weights_.size()];
    return sum_over(j, [=](Index i, double x) { return x * weights[i] * (moves[i] - means[i]); });
  }

  void write(Index j, double amount, Vector& state) const override {
    const Index first = j % classes * rows_;
    const double* const p = &probabilities_(first);
    with_entries(columns_[j / classes], rows_, [&](auto entries) {
      const auto weighted = [=](Index n) { return entries.value(n) * p[entries.column(n)]; };
      add_outer(entries, &amount, 1, &state[first]);
      add_entries(entries, weighted, &amount, 1, &state[weights_.size()]);
    });
  }

  // Where the face holds much of X for several classes, one pass along the rows is quicker: it
  // serves all the classes at once, and scatters nothing over the rows.
  void multiply_face(const Face& face, const Vector& v, Vector& result) override {
    const Design& design = objective_.design();
    double entries = 0;
    for (const Index j : face.coordinates) entries += cost(j);
    if (entries < (design.is_sparse() ? 0.5 : 1.5) * design.work() * (1 + classes / 4.0))
      return ColumnModel::multiply_face(face, v, result);

    Vector step = Vector::Zero(diagonal.size());
    step(face.coordinates) = v;
    Vector direction = Vector::Zero(objective_.size());
    from_frame(step, frame, design.intercept(), classes, direction);
    const auto visitor = [&](Range rows, double* values) {
      auto moves = RowMatrix::Map(values, rows.size(), classes).array();
      const BlockArray means =
          (moves * probabilities_.middleRows(rows.begin, rows.size())).rowwise().sum();
      moves = (moves.colwise() - means) * weights_.middleRows(rows.begin, rows.size());
      return Sums(0, 0);
    };
    Vector product;
    design.sweep(&direction, classes, visitor, &product);
    ++objective_.passes;
    result = to_frame(product, frame, design.intercept(), classes)(face.coordinates);
    result += face.l2.cwiseProduct(v);
  }

  // Dense columns overlap far more within a class than across classes, and their products with
  // each other cost only as much as a few steps of conjugate gradients.
  Inverse face_inverse(const Face& face) const override {
    constexpr Index kLargestBlock = 2000;
    std::vector<Indices> members(classes);  // Places in the face.
    for (Index n = 0; n < face.slopes.size(); ++n)
      members[face.coordinates[n] % classes].push_back(n);
    const auto is_large = [](const Indices& block) { return std::ssize(block) > kLargestBlock; };
    if (objective_.design().is_sparse() || std::ranges::any_of(members, is_large))
      return ColumnModel::face_inverse(face);

    std::vector<Factor> factors(classes);
    const int tasks = std::min<Index>(threads_for(1.0 * rows_ * face.slopes.size()), classes);
    parallel(tasks, [&](int task) {
      for (Index k = task; k < classes; k += tasks) factors[k] = class_factor(face, members[k], k);
    });
    return [members = std::move(members), factors = std::move(factors)](const Vector& v,
                                                                        Vector& result) {
      result.resize(v.size());
      for (std::size_t k = 0; k < factors.size(); ++k)
        result(members[k]) = factors[k].solve(v(members[k]));
    };
  }

  // Of the block of B + diag(l2) among the `members` of a face, which all belong to class k.
  Factor class_factor(const Face& face, const Indices& members, Index k) const {
    constexpr double kRidge = 1e-2;
    if (members.empty()) return {};
    Frame block;
    Indices places;  // In the model's frame, where the intercept comes last.
    for (const Index n : members) {
      const Index place = face.coordinates[n] / classes;
      if (place == std::ssize(frame.features)) break;
      places.push_back(place);
      block.features.push_back(frame.features[place]);
    }
    block.shift = frame.shift(places);
    if (objective_.intercept()) places.push_back(std::ssize(frame.features));
    const Vector sizes = as_table(diagonal, classes).col(k)(places);
    const Vector weights = weights_.col(k) * (1 - probabilities_.col(k));
    Matrix matrix = single_precision_gram(objective_.design(), weights, block, sizes);
    matrix.conservativeResize(std::ssize(members), std::ssize(members));
    matrix.diagonal() += face.l2(members);
    return cholesky(matrix, matrix.diagonal(), kRidge);
  }

  Eigen::ArrayXXd probabilities_;
  Eigen::ArrayXXd weights_;
};

}  // namespace

std::unique_ptr<QuadraticModel> class_columns(LinearObjective& objective,
                                              const LinearCurvature& curvature,
                                              const Indices& features, ColumnCache& cache) {
  return std::make_unique<ClassColumns>(objective, cache, features, curvature.probabilities());
}

}  // namespace sgfast
