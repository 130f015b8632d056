// Products of a block of rows with a table of weights. Sparse rows want a feature's outputs
// adjacent; dense rows want each output's weights adjacent, so that a tile fills the registers.
#pragma once

#include "data/row_kernels.hpp"

namespace sgfast {

template <class Stored>
  requires Stored::kSparse
void multiply_block(const Rows<Stored>& rows, Range block, const double* table, Index outputs,
                    double* result) {
  for (Index i = block.begin; i < block.end; ++i, result += outputs) {
    dot(rows[i], table, outputs, result);
  }
}

template <class Stored>
  requires Stored::kSparse
void add_transposed_block(const Rows<Stored>& rows, Range block, Index /*last*/,
                          const double* values, Index outputs, double* table) {
  for (Index i = block.begin; i < block.end; ++i, values += outputs) {
    if (outputs > 1 || *values != 0) add_outer(rows[i], values, outputs, table);
  }
}

template <int Height, int Width, class Value>
void multiply_tile(const Rows<Dense<Value>>& rows, Index first_row, const double* table,
                   Index outputs, double* result) {
  const Index features = rows.stored.features;
  const Value* x[Height];
  for (int r = 0; r < Height; ++r) x[r] = rows[first_row + r].values;
  Pack sums[Height][Width] = {};
  Index j = 0;
  for (; j + kLanes <= features; j += kLanes) {
    for (int r = 0; r < Height; ++r) {
      const Pack entries = load(x[r] + j);
      for (int k = 0; k < Width; ++k) sums[r][k] += entries * load(table + k * features + j);
    }
  }
  for (int r = 0; r < Height; ++r) {
    for (int k = 0; k < Width; ++k) {
      double total = sum(sums[r][k]);
      for (Index rest = j; rest < features; ++rest)
        total += x[r][rest] * table[k * features + rest];
      result[r * outputs + k] = total;
    }
  }
}

template <class Value>
void multiply_block(const Rows<Dense<Value>>& rows, Range block, const double* table, Index outputs,
                    double* result) {
  constexpr int kWidest = kLanes == 8 ? 4 : 2;  // AVX-512 has twice the registers.
  in_chunks<4>(block.begin, block.end, [&](auto height, Index i) {
    in_chunks<kWidest>(0, outputs, [&](auto width, Index k) {
      multiply_tile<height, width>(rows, i, table + k * rows.stored.features, outputs,
                                   result + (i - block.begin) * outputs + k);
    });
  });
}

// Adds Height rows into the table, holding Packs registers of each row while the outputs go by. The
// rows are in cache by now, so memory is free to fetch those in `next`.
template <int Height, int Packs, class Value>
inline void add_tile(const Value* const* x, const Value* const* next, Index j,
                     const double* amounts, Index outputs, Index features, double* table) {
  Pack entries[Height][Packs];
  for (int r = 0; r < Height; ++r) {
    for (int p = 0; p < Packs; ++p) {
      entries[r][p] = load(x[r] + j + p * kLanes);
      if ((j + p * kLanes) * sizeof(Value) % kCacheLine == 0)
        __builtin_prefetch(next[r] + j + p * kLanes, 0, 2);
    }
  }
  for (Index k = 0; k < outputs; ++k) {
    double* const sums = table + k * features + j;
    Pack totals[Packs];
    for (int p = 0; p < Packs; ++p) totals[p] = load(sums + p * kLanes);
    for (int r = 0; r < Height; ++r) {
      for (int p = 0; p < Packs; ++p) totals[p] += amounts[r * outputs + k] * entries[r][p];
    }
    for (int p = 0; p < Packs; ++p) store(sums + p * kLanes, totals[p]);
  }
}

template <class Value>
void add_transposed_block(const Rows<Dense<Value>>& rows, Range block, Index last,
                          const double* values, Index outputs, double* table) {
  constexpr int kMostPacks = kLanes == 8 ? 2 : 1;
  const Index features = rows.stored.features;
  const Index packs = features / kLanes;
  in_chunks<8>(block.begin, block.end, [&](auto height, Index i) {
    const double* const amounts = values + (i - block.begin) * outputs;
    const Value* x[height];
    const Value* next[height];
    for (int r = 0; r < height; ++r) {
      x[r] = rows[i + r].values;
      next[r] = rows[std::min(i + r + block.size(), last)].values;
    }
    in_chunks<kMostPacks>(0, packs, [&](auto count, Index pack) {
      add_tile<height, count>(x, next, pack * kLanes, amounts, outputs, features, table);
    });
    for (Index k = 0; k < outputs; ++k) {
      for (Index j = packs * kLanes; j < features; ++j) {
        double total = 0;
        for (int r = 0; r < height; ++r) total += amounts[r * outputs + k] * x[r][j];
        table[k * features + j] += total;
      }
    }
  });
}

}  // namespace sgfast
