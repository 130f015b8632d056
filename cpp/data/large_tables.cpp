#include "data/large_tables.hpp"

#include "base/memory.hpp"
#include "base/parallel.hpp"

namespace sgfast {
namespace {

constexpr Index kFewest = 8;  // Rows and outputs that repay the copies.

// Calls body(block, rows, columns, outputs) for copies of blocks that cover the design. Each task
// has some of the outputs.
template <class Body>
void for_blocks(const Design& design, Index outputs, Body body) {
  constexpr Index kSide = 256;
  const int tasks = std::min<Index>(threads_for(design.work() * outputs), outputs / 4);
  parallel(tasks, [&](int task) {
    const Range mine = share(outputs, task, tasks);
    RowMatrix block;
    for (Index j = 0; j < design.columns(); j += kSide) {
      const Index stored = std::min(kSide, design.features() - j);
      for (Index i = 0; i < design.rows(); i += kSide) {
        checkpoint();
        block.resize(std::min(kSide, design.rows() - i), std::min(kSide, design.columns() - j));
        block.rightCols(block.cols() - stored).setOnes();
        design.visit([&](const auto& rows) {
          for (Index r = 0; r < block.rows(); ++r)
            std::copy_n(rows[i + r].values + j, stored, block.row(r).data());
        });
        body(block, Eigen::seqN(i, block.rows()), Eigen::seqN(j, block.cols()),
             Eigen::seqN(mine.begin, mine.size()));
      }
    }
  });
}

Vector zeros(Index size) {
  Vector result = uninitialised<Vector>(size);
  parallel_ranges(size, size,
                  [&](Range mine) { result.segment(mine.begin, mine.size()).setZero(); });
  return result;
}

}  // namespace

bool is_large_table(const Design& design, Index outputs) {
  constexpr Index kCachedEntries = 900'000;
  return !design.is_sparse() && std::min(outputs, design.rows()) >= kFewest &&
         design.features() * outputs > kCachedEntries;
}

Vector multiply_large(const Design& design, const Vector& weights, Index outputs) {
  Vector result = zeros(design.rows() * outputs);
  for_blocks(design, outputs, [&](const RowMatrix& block, auto rows, auto columns, auto mine) {
    as_table(result, outputs)(rows, mine).noalias() +=
        block * as_table(weights, outputs)(columns, mine);
  });
  return result;
}

Vector multiply_transposed_large(const Design& design, const VectorView& values, Index outputs) {
  Vector result = zeros(design.columns() * outputs);
  const auto table = RowMatrix::Map(values.data(), design.rows(), outputs);
  for_blocks(design, outputs, [&](const RowMatrix& block, auto rows, auto columns, auto mine) {
    as_table(result, outputs)(columns, mine).noalias() += block.transpose() * table(rows, mine);
  });
  return result;
}

}  // namespace sgfast
