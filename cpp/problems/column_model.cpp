#include "base/parallel.hpp"
#include "data/row_kernels.hpp"
#include "problems/implicit_model.hpp"

namespace sgfast {
namespace {

constexpr Index kColumnOverhead = 40;  // The wait for its first entry, in entries.

// B = A' D A. The subclasses keep, in a state vector, what they need of A p.
class ColumnModel : public ImplicitModel {
 public:
  void reset() override { state_.setZero(); }
  double product(Index j) const override {
    count_pass(j);
    return read(j, state_);
  }
  double cost(Index j) const override { return column(j).size + kColumnOverhead; }
  void move(Index j, double amount) override { write(j, amount, state_); }

 protected:
  ColumnModel(LinearObjective& objective, ColumnCache& cache, const Indices& features,
              Index state_size)
      : objective_(objective),
        columns_(cache.columns(features)),
        outputs_(objective.outputs()),
        state_(state_size) {
    frame = {features, cache.shift()(features), {}};
    sweep_share = 1e-6;
    diagonal.resize(std::ssize(columns_) * outputs_);
  }

  virtual double read(Index j, const Vector& state) const = 0;
  virtual void write(Index j, double amount, Vector& state) const = 0;

  StoredColumn column(Index j) const { return columns_[j / outputs_]; }

  // Calls body(column), without the row numbers if it has every row.
  template <class Body>
  auto with_column(Index j, Body body) const {
    const auto entries = column(j);
    if (entries.size < objective_.samples()) return body(entries);
    return body(DenseRow<double>{entries.values, entries.size});
  }

  // The sum of term(row, value) over a column's entries.
  template <class Term>
  double sum_over(Index j, Term term) const {
    return with_column(j, [&](auto entries) {
      return sum_entries(entries,
                         [=](Index n) { return term(entries.column(n), entries.value(n)); });
    });
  }

  // Calls body(task, n) for each coordinate(n). Columns differ widely in length, so the tasks get
  // equal shares of the entries.
  template <class Coordinate, class Body>
  void share_out(Index count, Coordinate coordinate, Body body) const {
    Indices starts(count + 1);
    for (Index n = 0; n < count; ++n)
      starts[n + 1] = starts[n] + column(coordinate(n)).size + kColumnOverhead;
    const int tasks = threads_for(starts.back());
    parallel(tasks, [&](int task) {
      const Range mine = share(starts.back(), task, tasks);
      for (Index n = std::ranges::lower_bound(starts, mine.begin) - starts.begin();
           starts[n] < mine.end; ++n)
        body(task, n);
    });
  }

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
        column(j).size / (objective_.samples() * outputs_ * (objective_.design().row_length() + 1));
  }

  LinearObjective& objective_;
  std::vector<StoredColumn> columns_;
  Index outputs_;
  Vector state_;
};

// One output. Every column is centred, without filling it in:
// the state is D A p, its sum, and the intercept's step.
class CentredColumns final : public ColumnModel {
 public:
  CentredColumns(LinearObjective& objective, ColumnCache& cache, const Indices& features,
                 Vector weights)
      : ColumnModel(objective, cache, features, weights.size() + 2),
        weights_(with_trace(std::move(weights))),
        means_(Vector::Zero(frame.shift.size())) {
    total_ = weights_.sum();
    diagonal.setConstant(total_);
    share_out(means_.size(), std::identity(), [&](int, Index j) {
      const double* const w = weights_.data();
      const double sum = sum_over(j, [=](Index i, double x) { return w[i] * x; });
      const double squares = sum_over(j, [=](Index i, double x) { return w[i] * x * x; });
      if (objective.design().intercept()) means_[j] = sum / total_;
      diagonal[j] = std::max(squares - sum * means_[j], kTrace * squares);
    });
    frame.shift += means_;
  }

 private:
  double read(Index j, const Vector& state) const override {
    if (j == means_.size()) return total_ * state[weights_.size() + 1];
    const auto product = [&](auto entries) { return dot(entries, state.data()); };
    return with_column(j, product) - means_[j] * state[weights_.size()];
  }

  void write(Index j, double amount, Vector& state) const override {
    if (j == means_.size()) {
      state[weights_.size() + 1] += amount;
      return;
    }
    const double* const weights = weights_.data();
    with_column(j, [&](auto entries) {
      const auto weighted = [=](Index n) { return entries.value(n) * weights[entries.column(n)]; };
      add_entries(entries, weighted, &amount, 1, state.data());
    });
    state[weights_.size()] += amount * means_[j] * total_;
  }

  Vector weights_;
  Vector means_;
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
      const double* const weights = &weights_(0, j % weights_.cols());
      const double* const p = &probabilities_(0, j % weights_.cols());
      diagonal[j] =
          sum_over(j, [=](Index i, double x) { return square(x) * weights[i] * (1 - p[i]); });
    });
  }

 private:
  double read(Index j, const Vector& state) const override {
    const Index first = j % weights_.cols() * weights_.rows();
    const double* const weights = &weights_(first);
    const double* const moves = &state[first];
    const double* const means = &state[weights_.size()];
    return sum_over(j, [=](Index i, double x) { return x * weights[i] * (moves[i] - means[i]); });
  }

  void write(Index j, double amount, Vector& state) const override {
    const Index first = j % weights_.cols() * weights_.rows();
    const double* const p = &probabilities_(first);
    with_column(j, [&](auto entries) {
      const auto weighted = [=](Index n) { return entries.value(n) * p[entries.column(n)]; };
      add_outer(entries, &amount, 1, &state[first]);
      add_entries(entries, weighted, &amount, 1, &state[weights_.size()]);
    });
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
