// Fetching the rows that a loop in random order will soon reach.
#pragma once

#include "data/storage.hpp"

namespace sgfast {

constexpr Index kCacheLine = 64;

// Asks memory for one row, a cache line a step. Spread through the arithmetic on the present row,
// the requests overlap with it; made all at once, they would wait for each other.
// Everything is always inlined, because a compiler may drop a call whose only effect is a prefetch.
class Prefetcher {
 public:
  Prefetcher() = default;

  template <class Value>
  explicit Prefetcher(DenseRow<Value> row) : values_(lines(row.values, row.size)) {}

  template <class Value, class Position>
  explicit Prefetcher(SparseRow<Value, Position> row)
      : values_(lines(row.values, row.size)), columns_(lines(row.columns, row.size)) {}

  [[gnu::always_inline]] void step() {
    if (values_.next < values_.end) {
      values_.fetch();
    } else if (columns_.next < columns_.end) {
      columns_.fetch();
    }
  }

  [[gnu::always_inline]] void finish() {
    while (values_.next < values_.end) values_.fetch();
    while (columns_.next < columns_.end) columns_.fetch();
  }

 private:
  struct Lines {
    std::uintptr_t next = 0;
    std::uintptr_t end = 0;

    [[gnu::always_inline]] void fetch() {
      __builtin_prefetch(reinterpret_cast<const void*>(next), 0,
                         0);  // NOLINT(performance-no-int-to-ptr)
      next += kCacheLine;
    }
  };

  // The processor follows a longer row by itself.
  template <class Item>
  static Lines lines(const Item* items, Index count) {
    constexpr Index kMostBytes = 16384;
    const auto first = reinterpret_cast<std::uintptr_t>(items);
    return {first & -kCacheLine, first + std::min<Index>(count * sizeof(Item), kMostBytes)};
  }

  Lines values_;
  Lines columns_;
};

struct NoPrefetcher {
  static void step() {}
};

// For the row `distance` places after `position` in `order`.
template <class Stored>
[[gnu::always_inline]] inline Prefetcher upcoming(const Rows<Stored>& rows, IndexSpan order,
                                                  Index position, Index distance) {
  if (position + 2 * distance >= std::ssize(order)) return {};
  rows.stored.prefetch_extent(rows.source(order[position + 2 * distance]));
  return Prefetcher(rows[order[position + distance]]);
}

}  // namespace sgfast
