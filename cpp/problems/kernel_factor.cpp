#include "problems/kernel_factor.hpp"

#include <numeric>

#include "base/parallel.hpp"
#include "data/gram.hpp"
#include "problems/row_metric.hpp"

namespace sgfast {
namespace {

constexpr Index kPanelFeatures = 256;

void add_dense_features(const Design& design, const Frame& frame, const Vector& l2,
                        Matrix& kernel) {
  Matrix panel;
  gather(design, {0, design.rows()}, Vector::Ones(design.rows()), frame, panel);
  auto features = panel.topRows(frame.shift.size());
  features.array().colwise() *= l2.array().rsqrt().eval();
  kernel.selfadjointView<Eigen::Lower>().rankUpdate(features.transpose());
}

void add_sparse_feature(SparseRow<double, std::uint32_t> column, double l2, Matrix& kernel) {
  for (Index a = 0; a < column.size; ++a) {
    const double amount = column.value(a) / l2;
    const decltype(column) below{column.values + a, column.columns + a, column.size - a};
    add_outer(below, &amount, 1, &kernel(0, column.column(a)));
  }
}

}  // namespace

Kernel::Kernel(LinearObjective& objective)
    : l2(objective.l2()), shift(full_feature_shift(objective)) {
  const Design& design = objective.design();
  const auto frame_of = [&](Range range) {
    Frame frame{Indices(range.size()), shift.segment(range.begin, range.size()), {}};
    std::iota(frame.features.begin(), frame.features.end(), range.begin);
    return frame;
  };
  std::optional<ColumnStore> store;
  if (design.is_sparse()) store.emplace(design, frame_of({0, design.features()}).features, shift);

  const int tasks = std::min(threads_for(design.work() * design.rows() / 32), 8);
  std::vector<Matrix> partials(tasks);
  parallel(tasks, [&](int task) {
    partials[task].setZero(design.rows(), design.rows());
    for (Index first = task * kPanelFeatures; first < design.features();
         first += tasks * kPanelFeatures) {
      checkpoint();
      const Range range{first, std::min(first + kPanelFeatures, design.features())};
      if (!store)
        add_dense_features(design, frame_of(range), l2.segment(first, range.size()),
                           partials[task]);
      for (Index j = range.begin; store && j < range.end; ++j)
        add_sparse_feature((*store)[j], l2[j], partials[task]);
    }
  });
  matrix = std::move(partials[0]);
  for (int task = 1; task < tasks; ++task) matrix += partials[task];
  ++objective.passes;
}

KernelFactor::KernelFactor(LinearObjective& objective, const Kernel& kernel,
                           const Vector& row_weights)
    : objective_(objective),
      roots_(row_weights.cwiseSqrt()),
      total_(std::max(row_weights.sum(), 1e-300)),
      mean_(Vector::Zero(objective.size())),
      inverse_l2_((objective.l2().array() > 0).select(objective.l2().cwiseInverse(), 0)) {
  const Design& design = objective.design();
  const Index rows = design.rows();
  // Moving the centre from the shift to the weighted mean changes K by two outer products.
  Vector overlap = Vector::Zero(rows);
  if (design.intercept()) {
    const Vector shares = row_weights / total_;
    mean_ = design.multiply_transposed(shares);
    overlap = kernel.matrix.selfadjointView<Eigen::Lower>() * shares;
    overlap.array() -= 0.5 * overlap.dot(shares);
  }
  const double rescale = kernel.l2[0] / objective.l2()[0];
  Matrix system(rows, rows);
  for (Index j = 0; j < rows; ++j) {
    const Index below = rows - j;
    system.col(j).tail(below) =
        rescale * roots_[j] * roots_.tail(below).array() *
        (kernel.matrix.col(j).tail(below).array() - overlap.tail(below).array() - overlap[j]);
    system(j, j) = 1 + std::max(system(j, j), 0.0);
  }
  factor_ = cholesky(system, system.diagonal(), 0);
  cost = 1 + std::pow(rows, 3) / (150 * design.work());
}

void KernelFactor::apply(const Vector& gradient, Vector& result) const {
  const Design& design = objective_.design();
  const Index last = gradient.size() - 1;
  const auto centred_step = [&](const Vector& slopes) {
    Vector step = inverse_l2_.cwiseProduct(slopes - slopes[last] * mean_);
    if (design.intercept()) step[last] = -mean_.dot(step);
    return step;
  };
  result = centred_step(gradient);
  const Vector duals =
      roots_.cwiseProduct(factor_.solve(roots_.cwiseProduct(design.multiply(result))));
  result -= centred_step(design.multiply_transposed(duals));
  if (design.intercept()) result[last] += gradient[last] / total_;
  objective_.passes += 1;
}

// The subtraction in `apply` loses digits in proportion to what the penalty alone would allow.
double KernelFactor::decrement_limit(const Vector& gradient) const {
  Vector step;
  apply(gradient, step);
  const Vector centred = gradient - gradient[gradient.size() - 1] * mean_;
  return std::abs(gradient.dot(step)) +
         (100 * kEpsilon + factor_.ridge) * centred.cwiseAbs2().dot(inverse_l2_);
}

}  // namespace sgfast
