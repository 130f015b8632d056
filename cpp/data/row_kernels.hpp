// Products of one row with a table that holds `outputs` adjacent weights for each feature.
#pragma once

#include <array>

#include "data/pack.hpp"
#include "data/prefetch.hpp"

namespace sgfast {

// Each kernel steps its prefetcher about once for every 16 dense or 8 sparse entries.
template <class Value, class Ahead = NoPrefetcher>
[[gnu::always_inline]] inline double dot(DenseRow<Value> row, const double* weights,
                                         Ahead&& ahead = {}) {
  constexpr Index kChains = 4;
  Pack sums[kChains] = {};
  Index j = 0;
  for (; j + kChains * kLanes <= row.size; j += kChains * kLanes) {
    for (Index c = 0; c < kChains; ++c) {
      sums[c] += load(row.values + j + c * kLanes) * load(weights + j + c * kLanes);
      if (c * kLanes % 16 == 0) ahead.step();
    }
  }
  for (; j + kLanes <= row.size; j += kLanes) sums[0] += load(row.values + j) * load(weights + j);
  double rest = 0;
  for (; j < row.size; ++j) rest += row.value(j) * weights[j];
  return sum((sums[0] + sums[1]) + (sums[2] + sums[3])) + rest;
}

// The sum of term(k) over the stored positions k of `row`.
template <class Row, class Term, class Ahead = NoPrefetcher>
[[gnu::always_inline]] inline double sum_entries(Row row, Term term, Ahead&& ahead = {}) {
  double even = 0;
  if constexpr (!Row::kSparse) {
#pragma omp simd reduction(+ : even)
    for (Index k = 0; k < row.size; ++k) even += term(k);
    return even;
  }
  double odd = 0;
  Index k = 0;
  for (; k + 8 <= row.size; k += 8) {
    even += (term(k) + term(k + 1)) + (term(k + 2) + term(k + 3));
    odd += (term(k + 4) + term(k + 5)) + (term(k + 6) + term(k + 7));
    ahead.step();
  }
  for (; k < row.size; ++k) odd = std::exchange(even, odd) + term(k);
  return even + odd;
}

template <class Value, class Position, class Ahead = NoPrefetcher>
[[gnu::always_inline]] inline double dot(SparseRow<Value, Position> row, const double* weights,
                                         Ahead&& ahead = {}) {
  return sum_entries(row, [&](Index k) { return row.value(k) * weights[row.column(k)]; }, ahead);
}

// Covers the outputs with calls of body(width, firsts), each for one chunk or for two that may
// overlap. Any count up to two registers' worth then takes one pass over a row.
template <int Width = kLanes, class Body>
[[gnu::always_inline]] inline void in_chunk_pairs(Range outputs, const Body& body) {
  constexpr std::integral_constant<int, Width> kWidth;
  while (Width > 1 && outputs.size() > Width) {
    const Index end = std::min(outputs.begin + Index{2} * Width, outputs.end);
    body(kWidth, std::array{std::exchange(outputs.begin, end), end - Width});
  }
  if (outputs.size() == Width) {
    body(kWidth, std::array{outputs.begin});
  } else if constexpr (Width > 1) {
    in_chunk_pairs<Width / 2>(outputs, body);
  }
}

template <class Row, class Ahead = NoPrefetcher>
[[gnu::always_inline]] inline void dot(Row row, const double* table, Index outputs, double* result,
                                       Ahead&& ahead = {}) {
  if (outputs == 1) {
    *result = dot(row, table, ahead);
    return;
  }
  in_chunk_pairs({0, outputs}, [=]<std::size_t Count>(auto width, std::array<Index, Count> firsts) {
    const auto term = [=](std::size_t c, Index k) {
      return row.value(k) * load<width>(table + row.column(k) * outputs + firsts[c]);
    };
    decltype(load<width>(table)) sums[Count]{};
    Index k = 0;
    for (; k + 2 <= row.size; k += 2) {
      for (std::size_t c = 0; c < Count; ++c) sums[c] += term(c, k) + term(c, k + 1);
    }
    for (std::size_t c = 0; c < Count; ++c)
      store(result + firsts[c], k < row.size ? sums[c] + term(c, k) : sums[c]);
  });
}

// Adds entry(k) * amounts to the table's row for each stored position k of `row`.
template <class Row, class Entry, class Ahead = NoPrefetcher>
[[gnu::always_inline]] inline void add_entries(Row row, Entry entry, const double* amounts,
                                               Index outputs, double* table, Ahead&& ahead = {}) {
  if (outputs > 1) {
    in_chunk_pairs({0, outputs}, [=](auto width, auto firsts) {
      const Index left = firsts.front();
      const Index right = firsts.back();
      const auto lefts = load<width>(amounts + left);
      const auto rights = load<width>(amounts + right);
      for (Index k = 0; k < row.size; ++k) {
        double* const sums = table + row.column(k) * outputs;
        const double size = entry(k);
        const auto last = load<width>(sums + right) + size * rights;  // Before the overlap changes.
        if (firsts.size() > 1) store(sums + left, load<width>(sums + left) + size * lefts);
        store(sums + right, last);
      }
    });
    return;
  }
  const double amount = *amounts;
  Index k = 0;
  if constexpr (Row::kSparse) {
    for (; k + 4 <= row.size; k += 4) {
      for (Index n = k; n < k + 4; ++n) table[row.column(n)] += amount * entry(n);
      if (k % 8 == 0) ahead.step();
    }
  } else {
    for (; k + 16 <= row.size; k += 16) {
#pragma omp simd
      for (Index n = k; n < k + 16; ++n) table[n] += amount * entry(n);
      ahead.step();
    }
  }
  for (; k < row.size; ++k) table[row.column(k)] += amount * entry(k);
}

template <class Row, class Ahead = NoPrefetcher>
[[gnu::always_inline]] inline void add_outer(Row row, const double* amounts, Index outputs,
                                             double* table, Ahead&& ahead = {}) {
  add_entries(row, [row](Index k) { return row.value(k); }, amounts, outputs, table, ahead);
}

}  // namespace sgfast
