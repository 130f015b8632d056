// A sparse matrix by columns, copied to one by rows.
#pragma once

#include <numeric>

#include "base/parallel.hpp"
#include "data/storage.hpp"

namespace sgfast {

// The rows of `source` are the matrix's `count` columns, and `starts` has one entry more than the
// matrix has rows. It fills a stretch of rows at a time, which then stays in cache.
template <class Value, class Position>
void transpose(Csr<Value, Position> source, Index count, Value* values, Position* columns,
               std::span<Position> starts) {
  constexpr Index kCachedEntries = 1 << 15;
  constexpr Index kShortestRun = 16;  // Of a column's entries in a stretch, on average.
  const Index rows = std::ssize(starts) - 1;
  const Index stored = source.starts[count];
  const Index stretch = 1 + static_cast<Index>(1.0 * rows / (stored + 1) *
                                               std::max(kCachedEntries, kShortestRun * count));
  const auto for_entries = [&](auto body) {
    parallel_ranges(rows, stored - 8.0 * count, [&](Range mine) {
      std::vector<const Position*> cursors(count);
      for (Index j = 0; j < count; ++j) {
        const auto column = source.row(j);
        cursors[j] = std::lower_bound(column.columns, column.columns + column.size, mine.begin);
      }
      for (Index first = mine.begin; first < mine.end; first += stretch) {
        checkpoint();
        const Index end = std::min(first + stretch, mine.end);
        for (Index j = 0; j < count; ++j) {
          const Position* entry = cursors[j];
          for (const Position* const last = source.columns + source.starts[j + 1];
               entry < last && *entry < end; ++entry)
            body(*entry, j, entry - source.columns);
          cursors[j] = entry;
        }
      }
    });
  };

  // Row i's cursor is starts[i + 1], which ends where the next row starts.
  Position* const cursors = starts.data() + 1;
  std::ranges::fill(starts, 0);
  for_entries([=](Index i, Index, Index) { ++cursors[i]; });
  std::exclusive_scan(cursors, cursors + rows, cursors, Position{0});
  for_entries([=](Index i, Index j, Index entry) {
    const Position slot = cursors[i]++;
    columns[slot] = static_cast<Position>(j);
    values[slot] = source.values[entry];
  });
}

}  // namespace sgfast
