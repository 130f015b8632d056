#include "base/parallel.hpp"
#include "problems/implicit_model.hpp"
#include "problems/row_metric.hpp"

namespace sgfast {
namespace {

// B = A' D A. The subclasses keep, in a state vector, what they need of A p.
class ColumnModel : public ImplicitModel {
 public:
  void reset() override { state_.setZero(); }
  double product(Index j) const override {
    count_pass(j);
    return read(j, state_);
  }
  void move(Index j, double amount) override { write(j, amount, state_); }

 protected:
  ColumnModel(LinearObjective& objective, const StoredColumns& store, Index state_size)
      : objective_(objective),
        columns_(store.columns),
        outputs_(objective.outputs()),
        state_(state_size) {
    frame = store.frame;
    sweep_share = 1e-6;
    diagonal.resize((std::ssize(columns_.starts) - 1) * outputs_);
  }

  virtual double read(Index j, const Vector& state) const = 0;
  virtual void write(Index j, double amount, Vector& state) const = 0;

  auto column(Index j) const { return columns_[j / outputs_]; }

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

  // Columns differ widely in length, so tasks take them in turn.
  int tasks_for(Index count) const {
    return threads_for(1.0 * columns_.values.size() * count / columns_.starts.size());
  }
  template <class Body>
  void in_turn(Index count, Body body) const {
    const int tasks = tasks_for(count);
    parallel(tasks, [&](int task) {
      for (Index n = task; n < count; n += tasks) body(task, n);
    });
  }

 private:
  void multiply_face(const Face& face, const Vector& v, Vector& result) override {
    checkpoint();
    scratch_.resize(tasks_for(v.size()));
    for (Vector& state : scratch_) state.setZero(state_.size());
    in_turn(v.size(), [&](int task, Index n) { write(face.coordinates[n], v[n], scratch_[task]); });
    for (std::size_t task = 1; task < scratch_.size(); ++task) scratch_[0] += scratch_[task];
    result = face.l2.cwiseProduct(v);
    in_turn(v.size(), [&](int, Index n) { result[n] += read(face.coordinates[n], scratch_[0]); });
    for (const Index j : face.coordinates) count_pass(j);
  }

  void count_pass(Index j) const {
    objective_.passes +=
        column(j).size / (objective_.samples() * outputs_ * (objective_.design().row_length() + 1));
  }

  LinearObjective& objective_;
  const ColumnStore& columns_;
  Index outputs_;
  Vector state_;
  std::vector<Vector> scratch_;
};

// One output. Every column is centred, without filling it in:
// the state is D A p, its sum, and the intercept's step.
class CentredColumns final : public ColumnModel {
 public:
  CentredColumns(LinearObjective& objective, const StoredColumns& store, Vector weights)
      : ColumnModel(objective, store, weights.size() + 2),
        weights_(with_trace(std::move(weights))),
        means_(Vector::Zero(frame.shift.size())) {
    total_ = weights_.sum();
    diagonal.setConstant(total_);
    in_turn(means_.size(), [&](int, Index j) {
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
  ClassColumns(LinearObjective& objective, const StoredColumns& store, const Vector& probabilities)
      : ColumnModel(objective, store, probabilities.size() + objective.samples()),
        probabilities_(as_table(probabilities, objective.outputs()).array().max(kTrace)) {
    probabilities_.colwise() /= probabilities_.rowwise().sum().eval();
    weights_ = probabilities_.colwise() * objective.weights().array();
    in_turn(diagonal.size(), [&](int, Index j) {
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
                                             std::optional<StoredColumns>& store) {
  if (!store || store->frame.features != features) {
    store.reset();
    const Frame frame{features, full_feature_shift(objective)(features), {}};
    store.emplace(StoredColumns{frame, ColumnStore(objective.design(), features, frame.shift)});
    objective.passes += 2;
  }
  if (objective.outputs() > 1)
    return std::make_unique<ClassColumns>(objective, *store, curvature.probabilities());
  return std::make_unique<CentredColumns>(objective, *store, curvature.row_weights(0, damping));
}

}  // namespace sgfast
