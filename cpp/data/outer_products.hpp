// Sums of outer products of short vectors, on which a general matrix product would spend its time
// packing, and computing entries above the diagonal.
#pragma once

#include "data/pack.hpp"
#include "data/prefetch.hpp"

namespace sgfast {

template <class Scalar>
using Table = Eigen::Matrix<Scalar, Eigen::Dynamic, Eigen::Dynamic>;

template <class Scalar>
constexpr Index kLanesOf = sizeof(Pack) / sizeof(Scalar);

// Whole registers, and whole tiles.
template <class Scalar>
constexpr Index padded(Index size) {
  constexpr Index kUnit = std::max<Index>(kLanesOf<Scalar>, 4);
  return (size + kUnit - 1) / kUnit * kUnit;
}

// The rows from which the next panel will be made, one for each vector of the present one. Each
// tile asks memory for one more cache line of them, so that the reading hides behind the
// arithmetic.
struct UpcomingRows {
  std::vector<const char*> starts;
  Index bytes = 0;
  Index fetched = 0;
};

// Holds a tile of the sums, Packs registers down and Columns across, while the panel goes by.
template <int Packs, int Columns, class Scalar>
inline void add_tile_products(const Table<Scalar>& panel, Index top, Index left,
                              UpcomingRows& upcoming, Table<Scalar>& sums) {
  using Lanes [[gnu::vector_size(sizeof(Pack)), gnu::may_alias, gnu::aligned(1)]] = Scalar;
  Lanes tile[Columns][Packs] = {};
  const Index offset = std::min(upcoming.fetched, upcoming.bytes);
  upcoming.fetched += kCacheLine;
  for (Index i = 0; i < panel.cols(); ++i) {
    __builtin_prefetch(upcoming.starts[i] + offset, 0, 2);
    const Scalar* const vector = &panel(0, i);
    for (int c = 0; c < Columns; ++c) {
      for (int p = 0; p < Packs; ++p)
        tile[c][p] += vector[left + c] * reinterpret_cast<const Lanes*>(vector + top)[p];
    }
  }
  for (int c = 0; c < Columns; ++c) {
    for (int p = 0; p < Packs; ++p) reinterpret_cast<Lanes*>(&sums(top, left + c))[p] += tile[c][p];
  }
}

// Adds panel * panel' to the lower triangle of the first `size` columns of `sums`, and spoils some
// entries above it. Both have padded(size) rows.
template <class Scalar>
void add_outer_products(const Table<Scalar>& panel, Index size, UpcomingRows& upcoming,
                        Table<Scalar>& sums) {
  upcoming.fetched = 0;
  constexpr int kColumns = kLanes == 8 ? 8 : 4;  // AVX-512 has twice the registers.
  constexpr Index kStep = kLanesOf<Scalar>;
  for (Index left = 0; left < size; left += kColumns) {
    Index top = left / kStep * kStep;
    for (; top + 2 * kStep < size; top += 3 * kStep)
      add_tile_products<3, kColumns>(panel, top, left, upcoming, sums);
    if (top + kStep < size) {
      add_tile_products<2, kColumns>(panel, top, left, upcoming, sums);
    } else if (top < size) {
      add_tile_products<1, kColumns>(panel, top, left, upcoming, sums);
    }
  }
}

}  // namespace sgfast
