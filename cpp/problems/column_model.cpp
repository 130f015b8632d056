#include <numeric>

#include "base/parallel.hpp"
#include "data/gram.hpp"
#include "data/row_kernels.hpp"
#include "problems/implicit_model.hpp"

namespace sgfast {
namespace {

constexpr Index kColumnOverhead = 40;  // The wait for its first entry, in entries.

// Calls body(entries), without the row numbers if the column has all the `rows`.
template <class Value, class Body>
auto with_entries(SparseRow<Value, std::uint32_t> column, Index rows, Body body) {
  if (column.size < rows) return body(column);
  return body(DenseRow<Value>{column.values, column.size});
}

// Writes roots * column / unit where the roots are not 0. Single precision is ample for a model,
// whose gradient stays exact.
SparseRow<float, std::uint32_t> weighted_copy(StoredColumn column, const Vector& roots, double unit,
                                              std::uint32_t* rows, float* values) {
  const double scale = unit > 0 ? 1 / unit : 0;
  Index count = 0;
  for (Index n = 0; n < column.size; ++n) {
    const double root = roots[column.column(n)];
    rows[count] = column.columns[n];
    values[count] = static_cast<float>(scale * root * column.value(n));
    count += static_cast<Index>(root > 0);
  }
  return {values, rows, count};
}

// B = A' D A. The subclasses keep, in a state vector, what they need of A p.
class ColumnModel : public ImplicitModel {
 public:
  void reset() override { state_.setZero(); }
  double product(Index j) const override {
    count_pass(j);
    return read(j, state_);
  }
  double cost(Index j) const final { return lengths_[j / classes] + kColumnOverhead; }
  void move(Index j, double amount) override { write(j, amount, state_); }

 protected:
  ColumnModel(LinearObjective& objective, ColumnCache& cache, const Indices& features,
              Index state_size)
      : columns_(cache.columns(features)),
        rows_(objective.samples()),
        objective_(objective),
        state_(state_size) {
    frame = {features, cache.shift()(features), {}};
    sweep_share = 1e-6;
    classes = objective.outputs();
    has_uneven_costs = objective.design().is_sparse();
    diagonal.resize(std::ssize(columns_) * classes);
    for (const StoredColumn& column : columns_) lengths_.push_back(column.size);
  }

  virtual double read(Index j, const Vector& state) const = 0;
  virtual void write(Index j, double amount, Vector& state) const = 0;

  // Calls body(task, n) for each coordinate(n). Columns differ widely in length, so the tasks get
  // equal shares of the entries.
  template <class Coordinate, class Body>
  void share_out(Index count, Coordinate coordinate, Body body) const {
    Indices starts(count + 1);
    for (Index n = 0; n < count; ++n)
      starts[n + 1] = starts[n] + static_cast<Index>(cost(coordinate(n)));
    const int tasks = threads_for(starts.back());
    parallel(tasks, [&](int task) {
      const Range mine = share(starts.back(), task, tasks);
      for (Index n = std::ranges::lower_bound(starts, mine.begin) - starts.begin();
           starts[n] < mine.end; ++n)
        body(task, n);
    });
  }

  std::vector<StoredColumn> columns_;
  Indices lengths_;  // How many entries of each column a visit reads.
  Index rows_;
  LinearObjective& objective_;

 private:
  void multiply_face(const Face& face, const Vector& v, Vector& result) override {
    checkpoint();
    const auto coordinate = [&](Index n) { return face.coordinates[n]; };
    std::vector<Vector> states(thread_limit());
    share_out(v.size(), coordinate, [&](int task, Index n) {
      if (states[task].size() == 0) states[task].setZero(state_.size());
      write(coordinate(n), v[n], states[task]);
    });
    for (const Vector& state : std::span(states).subspan(1)) {
      if (state.size() > 0) states[0] += state;
    }
    result = face.l2.cwiseProduct(v);
    share_out(v.size(), coordinate,
              [&](int, Index n) { result[n] += read(coordinate(n), states[0]); });
    for (const Index j : face.coordinates) count_pass(j);
  }

  void count_pass(Index j) const {
    objective_.passes +=
        lengths_[j / classes] / (rows_ * classes * (objective_.design().row_length() + 1));
  }

  Vector state_;
};

// One output. It visits compact copies of the columns of sqrt(D) A, and centres each without
// filling it in. The state is p, then sqrt(D) A p, and last the sum of D A p.
class CentredColumns final : public ColumnModel {
 public:
  CentredColumns(LinearObjective& objective, ColumnCache& cache, const Indices& features,
                 const Vector& weights)
      : ColumnModel(objective, cache, features,
                    features.size() + objective.intercept() + weights.size() + 1),
        copies_(features.size()) {
    const double trace = trace_of(weights);
    const Vector roots = (weights.array() > trace).select(weights.cwiseSqrt(), 0);
    const double top = roots.maxCoeff();
    total_ = weights.sum() + trace * rows_;
    diagonal.setConstant(total_);
    Indices starts(features.size() + 1);
    std::partial_sum(lengths_.begin(), lengths_.begin() + std::ssize(features), starts.begin() + 1);
    const ColumnCache::Room room = cache.room(starts.back());
    share_out(std::ssize(features), std::identity(), [&](int, Index j) {
      const double plain = ConstSpan(columns_[j].values, columns_[j].size).square().sum();
      Copy& copy = copies_[j];
      copy.unit = top * std::sqrt(plain);
      copy.entries = weighted_copy(columns_[j], roots, copy.unit, room.rows + starts[j],
                                   room.values + starts[j]);
      lengths_[j] = copy.entries.size;
      const auto values = Eigen::ArrayXf::Map(copy.entries.values, copy.entries.size);
      const double squares = square(copy.unit) * values.cast<double>().square().sum();
      if (objective.intercept()) copy.mean = copy.times(roots.data(), rows_) / total_;
      copy.trace = trace * plain + kTrace * squares;
      diagonal[j] = std::max(squares - total_ * square(copy.mean), 0.0) + copy.trace;
      frame.shift[j] += copy.mean;
    });
  }

 private:
  struct Copy {
    SparseRow<float, std::uint32_t> entries{};
    double unit = 0;
    double mean = 0;
    double trace = 0;  // Added to the diagonal.

    double times(const double* vector, Index rows) const {
      return unit * with_entries(entries, rows, [&](auto stored) { return dot(stored, vector); });
    }
  };

  double read(Index j, const Vector& state) const override {
    if (j == std::ssize(copies_)) return total_ * state[j];
    const Copy& copy = copies_[j];
    const double* const moves = state.data() + diagonal.size();
    return copy.times(moves, rows_) - copy.mean * moves[rows_] + copy.trace * state[j];
  }

  void write(Index j, double amount, Vector& state) const override {
    state[j] += amount;
    if (j == std::ssize(copies_)) return;
    const Copy& copy = copies_[j];
    double* const moves = state.data() + diagonal.size();
    const double scaled = amount * copy.unit;
    with_entries(copy.entries, rows_, [&](auto entries) { add_outer(entries, &scaled, 1, moves); });
    moves[rows_] += amount * copy.mean * total_;
  }

  std::vector<Copy> copies_;
  double total_ = 0;
};

// Several outputs. The state is the move of each class's predictions, and then the mean of those
// moves under the class probabilities.
class ClassColumns final : public ColumnModel {
 public:
  ClassColumns(LinearObjective& objective, ColumnCache& cache, const Indices& features,
               const Vector& probabilities)
      : ColumnModel(objective, cache, features, probabilities.size() + objective.samples()),
        probabilities_(as_table(probabilities, objective.outputs()).array().max(kTrace)) {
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

std::unique_ptr<QuadraticModel> column_model(LinearObjective& objective,
                                             const LinearCurvature& curvature,
                                             const Indices& features, double damping,
                                             ColumnCache& cache) {
  if (objective.outputs() > 1)
    return std::make_unique<ClassColumns>(objective, cache, features, curvature.probabilities());
  return std::make_unique<CentredColumns>(objective, cache, features,
                                          curvature.row_weights(0, damping));
}

}  // namespace sgfast
