#include "problems/sparse_batch.hpp"

#include "data/row_kernels.hpp"

namespace sgfast {
namespace {

// Each feature's sum of term(feature, entry) over its stored entries.
template <class Term>
Eigen::ArrayXd sum_stored(const Design& design, Term term) {
  Eigen::ArrayXd sums = Eigen::ArrayXd::Zero(design.features());
  design.visit([&](const auto& rows) {
    for (Index i = 0; i < design.rows(); ++i) {
      const auto row = rows[i];
      for (Index k = 0; k < row.size; ++k) sums[row.column(k)] += term(row.column(k), row.value(k));
    }
  });
  return sums;
}

}  // namespace

SparseBatch::SparseBatch(LinearObjective& objective)
    : objective_(objective), hits_(objective.design().features()) {
  const Eigen::ArrayXd counts = sum_stored(objective.design(), [](Index, double) { return 1; });
  l2_per_hit_ = objective.l2().head(counts.size()).array() * objective.samples() / counts;
}

void SparseBatch::clear_unstored(Vector& x) const {
  for (Index j = 0; j < l2_per_hit_.size(); ++j) {
    if (l2_per_hit_[j] == kInfinity) as_table(x, objective_.outputs()).row(j).setZero();
  }
}

IndexSpan SparseBatch::gradient(const Vector& x, IndexSpan rows, Vector& gradient) {
  const Design& design = objective_.design();
  const Index outputs = objective_.outputs();
  const Index count = std::ssize(rows);
  const Index intercept = design.features() * outputs;
  if (gradient.size() == 0) gradient.setZero(x.size());
  for (const Index j : columns_) std::fill_n(&gradient[j * outputs], outputs, 0);
  columns_.clear();
  slopes_.resize(count * outputs);
  auto slopes = as_table(slopes_, outputs);

  design.visit([&](const auto& stored) {
    for (Index b = 0; b < count; ++b) {
      Prefetcher ahead = upcoming(stored, rows, b, design.lookahead());
      dot(stored[rows[b]], x.data(), outputs, &slopes(b, 0), ahead);
      ahead.finish();
    }
    if (design.intercept()) slopes.rowwise() += x.tail(outputs).transpose();
    objective_.batch_slopes(rows, count, slopes_.data(), nullptr);
    for (Index b = 0; b < count; ++b) {
      const auto row = stored[rows[b]];
      add_outer(row, &slopes(b, 0), outputs, gradient.data());
      for (Index k = 0; k < row.size; ++k) {
        if (hits_[row.column(k)]++ == 0) columns_.push_back(row.column(k));
      }
    }
  });
  const double share = 1.0 / count;
  for (const Index j : columns_) {
    const double l2 = l2_per_hit_[j] * share * std::exchange(hits_[j], 0);
    for (Index k = j * outputs; k < (j + 1) * outputs; ++k) gradient[k] += l2 * x[k];
  }
  if (design.intercept()) {
    gradient.segment(intercept, outputs) = slopes.colwise().sum();
    columns_.push_back(design.features());
  }
  objective_.passes += 1.0 * count / objective_.samples();
  return columns_;
}

Vector typical_entries(const Design& design, const Vector& shift) {
  const Eigen::ArrayXd sizes =
      sum_stored(design, [&](Index j, double entry) { return std::abs(entry - shift[j]); });
  const Eigen::ArrayXd squares =
      sum_stored(design, [&](Index j, double entry) { return square(entry - shift[j]); });
  return (sizes > 0).select(squares / sizes, 0);
}

}  // namespace sgfast
