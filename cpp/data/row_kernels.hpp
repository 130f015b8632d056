// Products of one row with a table that holds `outputs` adjacent weights for each feature.
#pragma once

#include <algorithm>

#include "data/pack.hpp"
#include "data/storage.hpp"

namespace sgfast {

template <class Value>
inline double dot(DenseRow<Value> row, const double* weights) {
  constexpr Index kChains = 4;
  Pack sums[kChains] = {};
  Index j = 0;
  for (; j + kChains * kLanes <= row.size; j += kChains * kLanes) {
    for (Index c = 0; c < kChains; ++c) {
      sums[c] += load(row.values + j + c * kLanes) * load(weights + j + c * kLanes);
    }
  }
  for (; j + kLanes <= row.size; j += kLanes) sums[0] += load(row.values + j) * load(weights + j);
  double rest = 0;
  for (; j < row.size; ++j) rest += row.value(j) * weights[j];
  return sum((sums[0] + sums[1]) + (sums[2] + sums[3])) + rest;
}

template <class Value, class Position>
inline double dot(SparseRow<Value, Position> row, const double* weights) {
  double even = 0;
  double odd = 0;
  Index k = 0;
  for (; k + 2 <= row.size; k += 2) {
    even += row.value(k) * weights[row.column(k)];
    odd += row.value(k + 1) * weights[row.column(k + 1)];
  }
  if (k < row.size) even += row.value(k) * weights[row.column(k)];
  return even + odd;
}

template <int Width>
using Chunk = Eigen::Array<double, Width, 1>;

template <class Row>
inline void dot(Row row, const double* table, Index outputs, double* result) {
  if (outputs == 1) {
    *result = dot(row, table);
    return;
  }
  in_chunks<16>(0, outputs, [&](auto width, Index first) {
    Chunk<width> total = Chunk<width>::Zero();
    for (Index k = 0; k < row.size; ++k) {
      total += row.value(k) * Chunk<width>::Map(table + row.column(k) * outputs + first);
    }
    Chunk<width>::Map(result + first) = total;
  });
}

// Adds entry(k) * amounts to the table's row for each stored position k of `row`.
template <class Row, class Entry>
inline void add_outer(Row row, Entry entry, const double* amounts, Index outputs,
                      double* __restrict table) {
  if (outputs == 1) {
    const double amount = *amounts;
#pragma GCC unroll 4
    for (Index k = 0; k < row.size; ++k) table[row.column(k)] += amount * entry(k);
    return;
  }
  in_chunks<16>(0, outputs, [&](auto width, Index first) {
    const Chunk<width> chunk = Chunk<width>::Map(amounts + first);
    for (Index k = 0; k < row.size; ++k) {
      Chunk<width>::Map(table + row.column(k) * outputs + first) += entry(k) * chunk;
    }
  });
}

template <class Row>
inline void add_outer(Row row, const double* amounts, Index outputs, double* table) {
  add_outer(row, [row](Index k) { return row.value(k); }, amounts, outputs, table);
}

constexpr Index kCacheLine = 64;

// Always inlined, because a compiler may drop a call whose only effect is a prefetch.
template <class Item>
[[gnu::always_inline]] inline void prefetch(const Item* items, Index count) {
  constexpr Index kMostBytes = 8192;
  const Index bytes = std::min<Index>(count * sizeof(Item), kMostBytes);
  const char* const first = reinterpret_cast<const char*>(items);
  for (Index offset = 0; offset < bytes; offset += kCacheLine) __builtin_prefetch(first + offset);
  __builtin_prefetch(first + bytes);
}

// Asks memory for the rows that a loop over `order` will reach soon after `position`.
template <class Stored>
[[gnu::always_inline]] inline void prefetch_ahead(const Rows<Stored>& rows, IndexSpan order,
                                                  Index position, Index distance) {
  if (position + 2 * distance >= std::ssize(order)) return;
  rows.stored.prefetch_extent(rows.source(order[position + 2 * distance]));
  const auto row = rows[order[position + distance]];
  prefetch(row.values, row.size);
  if constexpr (Stored::kSparse) prefetch(row.columns, row.size);
}

}  // namespace sgfast
