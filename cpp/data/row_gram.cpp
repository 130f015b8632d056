#include <numeric>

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

// The threads take turns at stretches of features. Each calls make_adder() once, and then what
// that returns with (stretch, its own next stretch, its sums).
template <class MakeAdder>
Matrix sum_over_features(const Design& design, Index side, MakeAdder make_adder) {
  const Index features = design.features();
  const int tasks = std::min(threads_for(design.work() * design.rows() / 32), 8);
  const Index stride = tasks * kPanelVectors;
  const auto stretch = [&](Index first) {
    return Range{std::min(first, features), std::min(first + kPanelVectors, features)};
  };
  std::vector<Matrix> partials(tasks);
  parallel(tasks, [&](int task) {
    partials[task].setZero(side, side);
    auto add = make_adder();
    for (Index first = task * kPanelVectors; first < features; first += stride) {
      checkpoint();
      add(stretch(first), stretch(first + stride), partials[task]);
    }
  });
  for (int task = 1; task < tasks; ++task) partials[0] += partials[task];
  return std::move(partials[0]);
}

Matrix sparse_row_gram(const Design& design, const Vector& shift, const Vector& weights) {
  Indices all(design.features());
  std::iota(all.begin(), all.end(), 0);
  const ColumnStore store(design, all, shift, false);
  return sum_over_features(design, design.rows(), [&] {
    return [&](Range features, Range /*upcoming*/, Matrix& sums) {
      for (Index j = features.begin; j < features.end; ++j)
        add_sparse_feature(store[j], weights[j], sums);
    };
  });
}

Matrix dense_row_gram(const Design& design, const Vector& shift, const Vector& weights) {
  const Index count = design.rows();
  const Matrix padded = sum_over_features(design, Panel<double>::padded(count), [&] {
    return [&, panel = Panel<double>(count)](Range features, Range upcoming, Matrix& sums) mutable {
      design.visit([&]<class View>(const View& rows) {
        if constexpr (!View::kSparse)
          add_dense_features(rows, count, features, upcoming, shift, weights, panel, sums);
      });
    };
  });
  return padded.topLeftCorner(count, count).triangularView<Eigen::Lower>();
}

}  // namespace

Matrix row_gram(const Design& design, const Vector& shift, const Vector& weights) {
  return (design.is_sparse() ? sparse_row_gram : dense_row_gram)(design, shift, weights);
}

}  // namespace sgfast
