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

// The block is in cache by now, so memory is free to fetch the next one, up to row `last`.
template <class Value>
void add_transposed_block(const Rows<Dense<Value>>& rows, Range block, Index last,
                          const double* values, Index outputs, double* table) {
  const Index features = rows.stored.features;
  in_chunks<8>(block.begin, block.end, [&](auto height, Index i) {
    const Value* x[height];
    const Value* next[height];
    for (int r = 0; r < height; ++r) {
      x[r] = rows[i + r].values;
      next[r] = rows[std::min(i + r + block.size(), last)].values;
    }
    for (Index k = 0; k < outputs; ++k) {
      double amounts[height];
      for (int r = 0; r < height; ++r) amounts[r] = values[(i - block.begin + r) * outputs + k];
      double* const sums = table + k * features;
      Index j = 0;
      for (; j + kLanes <= features; j += kLanes) {
        Pack total = load(sums + j);
        for (int r = 0; r < height; ++r) total += amounts[r] * load(x[r] + j);
        store(sums + j, total);
        if (outputs > 1) {
          if (k < height) __builtin_prefetch(next[k] + j, 0, 2);
        } else if (j * sizeof(Value) % kCacheLine == 0) {
          for (int r = 0; r < height; ++r) __builtin_prefetch(next[r] + j, 0, 2);
        }
      }
      for (; j < features; ++j) {
        double total = sums[j];
        for (int r = 0; r < height; ++r) total += amounts[r] * x[r][j];
        sums[j] = total;
      }
    }
  });
}

}  // namespace sgfast
