#include <numeric>
#include <optional>

#include "base/parallel.hpp"
#include "data/columns.hpp"
#include "data/gram.hpp"
#include "data/panel.hpp"
#include "data/row_kernels.hpp"

namespace sgfast {
namespace {

void add_sparse_feature(SparseRow<double, std::uint32_t> column, double weight, Matrix& sums) {
  for (Index a = 0; a < column.size; ++a) {
    const double amount = weight * column.value(a);
    const decltype(column) below{column.values + a, column.columns + a, column.size - a};
    add_outer(below, &amount, 1, &sums(0, column.column(a)));
  }
}

// The panel's vectors are some `features`, and each register of it holds a few rows.
template <class Value>
void add_dense_features(const Rows<Dense<Value>>& rows, Index count, Range features, Range upcoming,
                        const Vector& shift, const Vector& weights, Panel<double>& panel,
                        Matrix& sums) {
  const BlockArray roots = weights.segment(features.begin, features.size()).array().sqrt();
  in_chunks<kLanes>(0, count, [&](auto height, Index i) {
    const Value* x[height];
    for (int r = 0; r < height; ++r) x[r] = rows[i + r].values + features.begin;
    double* __restrict const entries = &panel(i, 0);
    for (Index j = 0; j < features.size(); ++j) {
      for (int r = 0; r < height; ++r)
        entries[j * kLanes + r] = (x[r][j] - shift[features.begin + j]) * roots[j];
    }
  });
  panel.add_products(
      features.size(), count, sums, {0, count}, [&](Index i) __attribute__((always_inline)) {
        Prefetcher(DenseRow<Value>{rows[i].values + upcoming.begin, upcoming.size()}).finish();
      });
}

}  // namespace

Matrix row_gram(const Design& design, const Vector& shift, const Vector& weights) {
  const Index count = design.rows();
  const Index features = design.features();
  std::optional<ColumnStore> store;
  if (design.is_sparse()) {
    Indices all(features);
    std::iota(all.begin(), all.end(), 0);
    store.emplace(design, all, shift, false);
  }

  const int tasks = std::min(threads_for(design.work() * count / 32), 8);
  const Index side = store ? count : Panel<double>::padded(count);
  std::vector<Matrix> partials(tasks);
  parallel(tasks, [&](int task) {
    Matrix& sums = partials[task].setZero(side, side);
    Panel<double> panel(store ? 0 : count);
    const auto stretch = [&](Index first) {
      return Range{std::min(first, features), std::min(first + kPanelVectors, features)};
    };
    const Index stride = tasks * kPanelVectors;
    for (Index first = task * kPanelVectors; first < features; first += stride) {
      checkpoint();
      design.visit([&](const auto& rows) {
        if constexpr (std::decay_t<decltype(rows)>::kSparse) {
          for (Index j = first; j < stretch(first).end; ++j)
            add_sparse_feature((*store)[j], weights[j], sums);
        } else {
          add_dense_features(rows, count, stretch(first), stretch(first + stride), shift, weights,
                             panel, sums);
        }
      });
    }
  });
  for (int task = 1; task < tasks; ++task) partials[0] += partials[task];
  if (store) return std::move(partials[0]);
  return partials[0].topLeftCorner(count, count).triangularView<Eigen::Lower>();
}

}  // namespace sgfast
