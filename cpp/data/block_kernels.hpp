// Products of a block of rows with a table of weights. Sparse rows want a feature's outputs
// adjacent; dense rows want each output's weights adjacent, so that a tile fills the registers.
#pragma once

#include <functional>

#include "data/row_kernels.hpp"

namespace sgfast {

// From one output's weights to the next's, for dense rows. A multiple of a page would make them
// evict each other, and make each load wait for the store before it.
constexpr Index output_stride(Index features) { return features + (features % 64 == 0 ? 8 : 0); }

template <class Stored>
  requires Stored::kSparse
void multiply_block(const Rows<Stored>& rows, Range block, Index /*last*/, const double* table,
                    Index /*stride*/, Index outputs, double* result) {
  for (Index i = block.begin; i < block.end; ++i, result += outputs) {
    dot(rows[i], table, outputs, result);
  }
}

template <class Stored>
  requires Stored::kSparse
void add_transposed_block(const Rows<Stored>& rows, Range block, Index /*last*/,
                          const double* values, Index outputs, double* table, Index /*stride*/) {
  for (Index i = block.begin; i < block.end; ++i, values += outputs) {
    if (outputs > 1 || *values != 0) add_outer(rows[i], values, outputs, table);
  }
}

// Height dense rows. While they are in use, memory fetches those one block further on: the even
// ones during the product, and the odd ones during the transposed product.
template <int Height, class Value>
struct Tile {
  Tile(const Rows<Dense<Value>>& rows, Index first, Index ahead, Index last)
      : features(rows.stored.features) {
    for (int r = 0; r < Height; ++r) x[r] = rows[first + r].values;
    for (int r = 0; r < Height / 2; ++r)
      next[r] = rows[std::min(first + ahead + Index{2} * r, last)].values;
  }

  [[gnu::always_inline]] void prefetch(Index j) const {
    for (int r = 0; r < Height / 2; ++r) __builtin_prefetch(next[r] + j);
  }

  Index features;
  const Value* x[Height];
  const Value* next[Height / 2 + 1];
};

template <int Width, int Height, class Value>
[[gnu::noinline]] void multiply_tile(const Tile<Height, Value>& tile, const double* table,
                                     Index stride, Index outputs, double* result) {
  const Index features = tile.features;
  Pack sums[Width][Height];
  unrolled<Width, Height>([&](int k, int r) { sums[k][r] = Pack{}; });
  const auto add_pack = [&](Index j, auto weigh) {
    Pack weights[Width];
    for (int k = 0; k < Width; ++k) weights[k] = weigh(load(table + k * stride + j));
    unrolled<Height, Width>([&](int r, int k) { sums[k][r] += load(tile.x[r] + j) * weights[k]; });
    tile.prefetch(j);
  };
  for (Index j = 0; j + kLanes <= features; j += kLanes) add_pack(j, std::identity());
  if (features % kLanes != 0)
    add_pack(features - kLanes, [&](Pack weights) { return weights * last_lanes(features); });

  constexpr int kGroup = std::min<int>(Height, kLanes);
  unrolled<Width, Height / kGroup>([&](int k, Index group) {
    const Pack totals = sum_each<kGroup>(sums[k] + group * kGroup);
    for (int r = 0; r < kGroup; ++r) result[(group * kGroup + r) * outputs + k] = totals[r];
  });
}

template <class Value>
void multiply_block(const Rows<Dense<Value>>& rows, Range block, Index last, const double* table,
                    Index stride, Index outputs, double* result) {
  constexpr int kWidest = kLanes == 8 ? 4 : 3;  // AVX-512 has twice the registers.
  const Index features = rows.stored.features;
  if (features < kLanes) {
    for (Index i = block.begin; i < block.end; ++i) {
      const auto row = rows[i];
      for (Index k = 0; k < outputs; ++k) {
        double total = 0;
        for (Index j = 0; j < kLanes - 1 && j < features; ++j)
          total += row.value(j) * table[k * stride + j];
        *result++ = total;
      }
    }
  } else if (outputs == 1) {
    in_chunks<8>(block.begin, block.end, [&](auto height, Index i) {
      multiply_tile<1>(Tile<height, Value>(rows, i, block.size(), last), table, stride, 1,
                       result + (i - block.begin));
    });
  } else {
    in_chunks<4>(block.begin, block.end, [&](auto height, Index i) {
      const Tile<height, Value> tile(rows, i, block.size(), last);
      in_chunks<kWidest>(0, outputs, [&](auto width, Index k) {
        multiply_tile<width>(tile, table + k * stride, stride, outputs,
                             result + (i - block.begin) * outputs + k);
      });
    });
  }
}

// Holds Packs registers of each row while the outputs go by.
template <int Packs, int Height, class Value, class Outputs, class Weigh>
inline void add_tile(const Tile<Height, Value>& tile, Index j, const double* __restrict amounts,
                     Outputs outputs, double* __restrict table, Index stride, Weigh weigh) {
  Pack entries[Height][Packs];
  for (int p = 0; p < Packs; ++p) {
    for (int r = 0; r < Height; ++r) entries[r][p] = weigh(load(tile.x[r] + j + p * kLanes));
    tile.prefetch(j + p * kLanes);
  }
  for (Index k = 0; k < outputs; ++k) {
    double* const sums = table + k * stride + j;
    Pack totals[Packs];
    for (int p = 0; p < Packs; ++p) totals[p] = load(sums + p * kLanes);
    unrolled<Height, Packs>(
        [&](int r, int p) { totals[p] += amounts[r * outputs + k] * entries[r][p]; });
    for (int p = 0; p < Packs; ++p) store(sums + p * kLanes, totals[p]);
  }
}

template <int MostRows, int MostPacks, class Value, class Outputs>
[[gnu::noinline]] void add_tiles(const Rows<Dense<Value>>& rows, Range block, Index last,
                                 const double* values, Outputs outputs, double* table,
                                 Index stride) {
  const Index features = rows.stored.features;
  in_chunks<MostRows>(block.begin, block.end, [&](auto height, Index i) {
    const double* const amounts = values + (i - block.begin) * outputs;
    const Tile<height, Value> tile(rows, i, block.size() + 1, last);
    in_chunks<MostPacks>(0, features / kLanes, [&](auto packs, Index first) {
      add_tile<packs>(tile, first * kLanes, amounts, outputs, table, stride, std::identity());
    });
    if (features % kLanes == 0) return;
    add_tile<1>(tile, features - kLanes, amounts, outputs, table, stride,
                [&](Pack entries) { return entries * last_lanes(features); });
  });
}

template <class Value>
void add_transposed_block(const Rows<Dense<Value>>& rows, Range block, Index last,
                          const double* values, Index outputs, double* table, Index stride) {
  constexpr bool kIsWide = kLanes == 8;  // AVX-512 has twice the registers.
  const Index features = rows.stored.features;
  if (features >= kLanes && outputs == 1) {
    add_tiles<8, kIsWide ? 2 : 1>(rows, block, last, values, std::integral_constant<Index, 1>(),
                                  table, stride);
  } else if (features >= kLanes) {
    add_tiles<kIsWide ? 8 : 4, kIsWide ? 2 : 3>(rows, block, last, values, outputs, table, stride);
  } else {
    in_chunks<8>(block.begin, block.end, [&](auto height, Index i) {
      const double* const amounts = values + (i - block.begin) * outputs;
      const Tile<height, Value> tile(rows, i, 0, last);
      for (Index k = 0; k < outputs; ++k) {
        for (Index j = 0; j < kLanes - 1 && j < features; ++j) {
          double total = 0;
          for (int r = 0; r < height; ++r) total += amounts[r * outputs + k] * tile.x[r][j];
          table[k * stride + j] += total;
        }
      }
    });
  }
}

}  // namespace sgfast
