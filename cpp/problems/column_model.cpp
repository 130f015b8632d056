#include "base/parallel.hpp"
#include "linalg/conjugate_gradient.hpp"
#include "problems/quadratic_model.hpp"
#include "problems/row_metric.hpp"

namespace sgfast {
namespace {

// B = A' D A. With one output, column 0 of the state is D A p. With several, column k is the move
// of class k's predictions, and a last column is their mean under the class probabilities.
class ColumnModel final : public QuadraticModel {
 public:
  ColumnModel(LinearObjective& objective, const LinearCurvature& curvature,
              const StoredColumns& store, double damping)
      : columns_(store.columns),
        outputs_(objective.outputs()),
        passes_(objective.passes),
        pass_entries_(objective.samples() * objective.design().row_length()) {
    // A trace of curvature on every row keeps each coordinate's step finite.
    constexpr double kTrace = 1e-12;
    frame = store.frame;
    sweep_share = 1e-3;
    if (outputs_ == 1) {
      weights_ = curvature.row_weights(0, damping);
      weights_.array() += kTrace * (weights_.sum() > 0 ? weights_.mean() : 1);
    } else {
      probabilities_ =
          as_table(curvature.probabilities(), outputs_).array().max(kTrace).min(1 - kTrace);
      probabilities_.array().colwise() /= probabilities_.rowwise().sum().array().eval();
      weights_ = objective.weights().asDiagonal() * probabilities_;
    }
    const Matrix own = outputs_ == 1 ? weights_ : weights_.array() * (1 - probabilities_.array());
    diagonal.resize((std::ssize(columns_.starts) - 1) * outputs_);
    for_columns(diagonal.size(), [&](int task, int tasks) {
      for (Index j = task; j < diagonal.size(); j += tasks) {
        const auto column = columns_[j / outputs_];
        const double* const weights = own.col(j % outputs_).data();
        double sum = 0;
        for (Index n = 0; n < column.size; ++n)
          sum += square(column.value(n)) * weights[column.column(n)];
        diagonal[j] = sum;
      }
    });
  }

  void reset() override { state_.setZero(weights_.rows(), outputs_ == 1 ? 1 : outputs_ + 1); }
  double product(Index j) const override {
    passes_ += columns_[j / outputs_].size / (pass_entries_ * outputs_);
    return read(j, state_);
  }
  void move(Index j, double amount) override { write(j, amount, state_); }
  double face_cost(Index /*size*/) const override { return 8; }

  // Conjugate gradients, and then the longest of a few fractions of their step that still gains
  // once coordinates are stopped at 0.
  Vector solve_face(const Face& face) override {
    constexpr Index kMostProducts = 200;
    const Vector inverse = (diagonal(face.coordinates) + face.l2).cwiseInverse();
    const auto multiply = [&](const Vector& v, Vector& result) { multiply_face(face, v, result); };
    const auto done = [&](const ConjugateGradientState& state) {
      const Index crossings =
          (face.position.array() * (face.position + state.step).array() < 0).count();
      return state.iterations >= kMostProducts || 20 * crossings > 40 + face.slopes.size() ||
             state.iterations * state.last_decrease <= 0.05 * state.decrease;
    };
    const auto precondition = [&](const Vector& v, Vector& result) {
      result = inverse.cwiseProduct(v);
    };
    const Vector full = conjugate_gradient(face.slopes, multiply, precondition, done).step;
    Vector product;
    for (double fraction = 1; fraction > 1e-3; fraction /= 3) {
      const auto crosses = face.position.array() * (face.position + fraction * full).array() < 0;
      Vector step = crosses.select(-face.position, fraction * full);
      if (!crosses.any()) return step;
      multiply(step, product);
      if (step.dot(face.slopes + 0.5 * product) < 0) return step;
    }
    return Vector::Zero(full.size());
  }

 private:
  double read(Index j, const Matrix& state) const {
    const auto column = columns_[j / outputs_];
    if (outputs_ == 1) return dot(column, state.data());
    const Index k = j % outputs_;
    double sum = 0;
    for (Index n = 0; n < column.size; ++n) {
      const Index i = column.column(n);
      sum += column.value(n) * weights_(i, k) * (state(i, k) - state(i, outputs_));
    }
    return sum;
  }

  void write(Index j, double amount, Matrix& state) const {
    const auto column = columns_[j / outputs_];
    const Index k = j % outputs_;
    const double* const weights = outputs_ == 1 ? weights_.data() : probabilities_.col(k).data();
    const auto weighted = [=](Index n) { return column.value(n) * weights[column.column(n)]; };
    add_outer(column, weighted, &amount, 1, state.col(state.cols() - 1).data());
    if (outputs_ > 1) add_outer(column, &amount, 1, state.col(k).data());
  }

  // Columns differ widely in length, so tasks take them in turn.
  template <class Body>
  void for_columns(Index count, Body body) const {
    const int tasks = threads_for(1.0 * columns_.values.size() * count / columns_.starts.size());
    parallel(tasks, [&](int task) { body(task, tasks); });
  }

  void multiply_face(const Face& face, const Vector& v, Vector& result) {
    checkpoint();
    scratch_.resize(thread_limit());
    int used = 1;
    for_columns(v.size(), [&](int task, int tasks) {
      if (task == 0) used = tasks;
      scratch_[task].setZero(state_.rows(), state_.cols());
      for (Index n = task; n < v.size(); n += tasks)
        write(face.coordinates[n], v[n], scratch_[task]);
    });
    for (int task = 1; task < used; ++task) scratch_[0] += scratch_[task];
    result = face.l2.cwiseProduct(v);
    for_columns(v.size(), [&](int task, int tasks) {
      for (Index n = task; n < v.size(); n += tasks)
        result[n] += read(face.coordinates[n], scratch_[0]);
    });
    for (const Index j : face.coordinates)
      passes_ += columns_[j / outputs_].size / (pass_entries_ * outputs_);
  }

  const ColumnStore& columns_;
  Index outputs_;
  double& passes_;
  double pass_entries_;
  Matrix weights_;
  Matrix probabilities_;
  Matrix state_;
  std::vector<Matrix> scratch_;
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
  return std::make_unique<ColumnModel>(objective, curvature, *store, damping);
}

}  // namespace sgfast
