#include <numeric>

#include "base/parallel.hpp"
#include "data/columns.hpp"
#include "data/gram.hpp"
#include "data/panel.hpp"
#include "data/row_kernels.hpp"

namespace sgfast {
namespace {

int tasks_for(const Design& design) {
  return std::min(threads_for(design.work() * design.rows() / 32), 8);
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

// The threads take turns at stretches of features.
Matrix dense_row_gram(const Design& design, const Vector& shift, const Vector& weights) {
  const Index count = design.rows();
  const Index features = design.features();
  const int tasks = tasks_for(design);
  const Index stride = tasks * kPanelVectors;
  const auto stretch = [&](Index first) {
    return Range{std::min(first, features), std::min(first + kPanelVectors, features)};
  };
  std::vector<Matrix> partials(tasks);
  parallel(tasks, [&](int task) {
    partials[task] = Panel<double>::room_for_sums(count, count);
    partials[task].setZero();
    Panel<double> panel(count);
    for (Index first = task * kPanelVectors; first < features; first += stride) {
      checkpoint();
      design.visit([&]<class View>(const View& rows) {
        if constexpr (!View::kSparse) {
          add_dense_features(rows, count, stretch(first), stretch(first + stride), shift, weights,
                             panel, partials[task]);
        }
      });
    }
  });
  for (int task = 1; task < tasks; ++task) partials[0] += partials[task];
  auto sums = uninitialised<Matrix>(count, count);
  sums = partials[0].topLeftCorner(count, count).triangularView<Eigen::Lower>();
  return sums;
}

// The threads take turns at rows. Each fills one column of the result, which stays in cache.
Matrix sparse_row_gram(const Design& design, const Vector& shift, const Vector& weights) {
  Indices all(design.features());
  std::iota(all.begin(), all.end(), 0);
  const ColumnStore store(design, all, shift, false);
  auto sums = uninitialised<Matrix>(design.rows(), design.rows());
  const int tasks = tasks_for(design);
  parallel(tasks, [&](int task) {
    Indices cursors = store.starts;
    for (Index i = task; i < design.rows(); i += tasks) {
      checkpoint();
      sums.col(i).setZero();
      design.visit([&](const auto& rows) {
        const auto row = rows[i];
        for (Index k = 0; k < row.size; ++k) {
          const Index j = row.column(k);
          Index& first = cursors[j];
          while (store.rows[first] < i) ++first;
          const SparseRow<double, std::uint32_t> below{&store.values[first], &store.rows[first],
                                                       store.starts[j + 1] - first};
          const double amount = weights[j] * below.value(0);
          add_outer(below, &amount, 1, &sums(0, i));
        }
      });
    }
  });
  return sums;
}

}  // namespace

Matrix row_gram(const Design& design, const Vector& shift, const Vector& weights) {
  return (design.is_sparse() ? sparse_row_gram : dense_row_gram)(design, shift, weights);
}

}  // namespace sgfast
