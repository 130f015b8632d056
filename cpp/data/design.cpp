#include "data/design.hpp"

#include <algorithm>

#include "base/memory.hpp"
#include "base/parallel.hpp"
#include "data/block_kernels.hpp"
#include "data/large_tables.hpp"

namespace sgfast {
namespace {

constexpr double kRowOverhead = 8;     // A loss's exponential, in multiply-adds.
constexpr double kDenseSpeedup = 4;    // Of contiguous over scattered multiply-adds.
constexpr Index kBlockEntries = 2560;  // A block must still be in cache for the second product.
constexpr Index kBlocksPerCheckpoint = 256;

// A flat vector with each output's weights adjacent, and `stride` from the last's.
auto by_output(Vector& flat, Index features, Index outputs, Index stride) {
  return Matrix::Map(flat.data(), stride, outputs).topRows(features);
}

}  // namespace

Design::Design(Storage storage, Index rows, Index features, bool intercept)
    : storage_(storage), rows_(rows), features_(features), intercept_(intercept) {
  row_length_ = visit([&](const auto& view) {
    const auto last = view[rows - 1];
    return static_cast<double>(last.values + last.size - view[0].values) / rows;
  });
}

Design Design::select(Indices rows) const {
  if (selection_) {
    for (Index& row : rows) row = (*selection_)[row];
  }
  Design view = *this;
  view.rows_ = std::ssize(rows);
  view.selection_ = std::make_shared<const Indices>(std::move(rows));
  return view;
}

bool Design::is_sparse() const {
  return visit([](const auto& rows) { return rows.kSparse; });
}

double Design::work() const {
  return rows_ * (kRowOverhead + (is_sparse() ? row_length_ : row_length_ / kDenseSpeedup));
}

Index Design::lookahead() const {
  return static_cast<Index>(std::clamp(400 / (row_length_ + 1), 2.0, 8.0));
}

Sums Design::sweep(const Vector* weights, Index outputs, const BlockVisitor& visitor,
                   Vector* transposed) const {
  constexpr Index kLongBlock = 8192;  // NumPy's temporaries still fit in cache.
  if (!visits_serially_) return fused_sweep(weights, outputs, visitor, transposed);
  Vector values = weights != nullptr ? multiply(*weights, outputs) : Vector::Zero(rows_ * outputs);
  Sums sums = Sums::Zero();
  for (Index first = 0; first < rows_; first += kLongBlock) {
    sums += visitor({first, std::min(first + kLongBlock, rows_)}, &values[first * outputs]);
  }
  if (transposed != nullptr) *transposed = multiply_transposed(values, outputs);
  return sums;
}

Sums Design::fused_sweep(const Vector* weights, Index outputs, const BlockVisitor& visitor,
                         Vector* transposed) const {
  const Index entries = features_ * outputs;
  const bool reads_rows = weights != nullptr || transposed != nullptr;
  const bool multiplies = weights != nullptr && !weights->head(entries).isZero(0);
  const bool rearranges = outputs > 1 && !is_sparse();
  const Index stride = rearranges ? output_stride(features_) : features_;
  const Index fitting_rows = kBlockEntries / static_cast<Index>(row_length_ + 1) / 8 * 8;
  const Index block_rows = reads_rows ? std::clamp<Index>(fitting_rows, 8, kBlockRows) : kBlockRows;
  const int tasks = threads_for((reads_rows ? work() : rows_ * kRowOverhead) * (1 + outputs) / 2);

  const double* table = multiplies ? weights->data() : nullptr;
  Vector rearranged(multiplies && rearranges ? stride * outputs : 0);
  if (multiplies && rearranges) {
    by_output(rearranged, features_, outputs, stride) =
        as_table(*weights, outputs).topRows(features_);
    table = rearranged.data();
  }

  std::vector<Sums> sums(tasks);
  std::vector<Vector> partials(tasks);
  if (transposed != nullptr) partials[0].swap(*transposed);
  parallel(tasks, [&](int task) {
    const Range mine = share(rows_, task, tasks);
    Vector& partial = partials[task];
    if (transposed != nullptr) partial.setZero((stride + columns() - features_) * outputs);
    Vector values(std::min(block_rows, mine.size()) * outputs);
    Sums total = Sums::Zero();
    for (Index first = mine.begin, count = 0; first < mine.end; first += block_rows, ++count) {
      if (count % kBlocksPerCheckpoint == 0) checkpoint();
      const Range block{first, std::min(first + block_rows, mine.end)};
      // With one output the block is a vector, which Eigen handles far faster than a thin table.
      auto flat = values.head(block.size() * outputs);
      auto by_row = RowMatrix::Map(values.data(), block.size(), outputs);
      if (multiplies) {
        visit([&](const auto& rows) {
          multiply_block(rows, block, mine.end - 1, table, stride, outputs, flat.data());
        });
      } else {
        flat.setZero();
      }
      if (weights != nullptr && intercept_) {
        if (outputs == 1) flat.array() += (*weights)[entries];
        if (outputs > 1) by_row.rowwise() += weights->tail(outputs).transpose();
      }
      total += visitor(block, flat.data());
      if (transposed == nullptr) continue;
      visit([&](const auto& rows) {
        add_transposed_block(rows, block, mine.end - 1, flat.data(), outputs, partial.data(),
                             stride);
      });
      if (intercept_ && outputs == 1) partial[entries] += flat.sum();
      if (intercept_ && outputs > 1) partial.tail(outputs) += by_row.colwise().sum().transpose();
    }
    sums[task] = total;
  });

  for (int task = 1; task < tasks; ++task) sums[0] += sums[task];
  if (transposed == nullptr) return sums[0];
  transposed->swap(partials[0]);
  parallel_ranges(transposed->size(), 0.5 * entries * (tasks - 1), [&](Range range) {
    for (int task = 1; task < tasks; ++task) {
      transposed->segment(range.begin, range.size()) +=
          partials[task].segment(range.begin, range.size());
    }
  });
  if (rearranges) {
    rearranged.swap(*transposed);
    transposed->resize(columns() * outputs);
    as_table(*transposed, outputs).topRows(features_) =
        by_output(rearranged, features_, outputs, stride);
    if (intercept_) transposed->tail(outputs) = rearranged.tail(outputs);
  }
  return sums[0];
}

Vector Design::multiply(const Vector& weights, Index outputs) const {
  if (is_large_table(*this, outputs)) return multiply_large(*this, weights, outputs);
  Vector result = uninitialised<Vector>(rows_ * outputs);
  const auto keep = [&](Range block, double* values) {
    std::copy_n(values, block.size() * outputs, result.data() + block.begin * outputs);
    return Sums(0, 0);
  };
  fused_sweep(&weights, outputs, keep, nullptr);
  return result;
}

Vector Design::multiply_transposed(const VectorView& values, Index outputs) const {
  if (is_large_table(*this, outputs)) return multiply_transposed_large(*this, values, outputs);
  Vector result;
  const auto supply = [&](Range block, double* destination) {
    std::copy_n(values.data() + block.begin * outputs, block.size() * outputs, destination);
    return Sums(0, 0);
  };
  fused_sweep(nullptr, outputs, supply, &result);
  return result;
}

}  // namespace sgfast
