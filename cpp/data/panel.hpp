// Sums of outer products, from a panel of vectors that is written once, in the order in which the
// registers read it. A general matrix product would copy the vectors twice more.
#pragma once

#include "base/memory.hpp"
#include "data/pack.hpp"

namespace sgfast {

template <class Scalar>
using Table = Eigen::Matrix<Scalar, Eigen::Dynamic, Eigen::Dynamic>;

constexpr Index kPanelVectors = 128;  // What one tile reads then fits the nearest cache.

// It is cut into strips, each of which holds one register's worth of every vector.
template <class Scalar>
class Panel {
 public:
  static constexpr Index kStrip = sizeof(Pack) / sizeof(Scalar);

  // A side of the sums, which hold whole strips and whole tiles.
  static Index padded(Index length) {
    constexpr Index kUnit = std::max<Index>(kStrip, kTileColumns);
    return (length + kUnit - 1) / kUnit * kUnit;
  }

  static Table<Scalar> room_for_sums(Index rows, Index columns) {
    return uninitialised<Table<Scalar>>(padded(rows), padded(columns));
  }

  explicit Panel(Index length)
      : length_(length), entries_(Table<Scalar>::Zero(kStride, padded(length) / kStrip)) {}

  // The next vector's entry is kStrip further on.
  Scalar& operator()(std::size_t place, Index vector) {
    return entries_.data()[place / kStrip * kStride + vector * kStrip + place % kStrip];
  }

  // Adds the products of the first `count` vectors to the first `columns` of the lower triangle of
  // `sums`, and spoils some other entries. Meanwhile it calls fetch(n) for each n of `upcoming`,
  // so that reading the next panel's data hides behind the arithmetic.
  template <class Fetch>
  void add_products(Index count, Index columns, Table<Scalar>& sums, Range upcoming, Fetch fetch) {
    const Index area = columns * (length_ - columns / 2);
    const Index fetches_per_tile = 1 + upcoming.size() * 3 * kStrip * kTileColumns / (area + 1);
    const auto add_band = [&](auto strips, Index top) {
      for (Index left = 0; left < std::min(top + strips * kStrip, columns); left += kTileColumns) {
        add_tile<strips>(count, &(*this)(top, 0), &(*this)(left, 0), &sums(top, left), sums.rows());
        for (Index n = std::min(fetches_per_tile, upcoming.size()); n > 0; --n)
          fetch(upcoming.begin++);
      }
    };
    // The odd strips come first, where the triangle is narrow.
    const Index strips = (length_ + kStrip - 1) / kStrip;
    if (strips % 3 == 1) add_band(std::integral_constant<int, 1>(), 0);
    if (strips % 3 == 2) add_band(std::integral_constant<int, 2>(), 0);
    for (Index strip = strips % 3; strip < strips; strip += 3)
      add_band(std::integral_constant<int, 3>(), strip * kStrip);
  }

 private:
  static constexpr int kTileColumns = kLanes == 8 ? 8 : 4;  // AVX-512 has twice the registers.
  // Not a power of two, whose strips would evict each other.
  static constexpr Index kStride = (kPanelVectors + 2) * kStrip;

  // Holds a tile of the sums in registers while the vectors go by.
  template <int Strips>
  [[gnu::noinline]] static void add_tile(Index count, const Scalar* down, const Scalar* across,
                                         Scalar* sums, Index height) {
    using Lanes [[gnu::vector_size(sizeof(Pack)), gnu::may_alias, gnu::aligned(1)]] = Scalar;
    Lanes tile[kTileColumns][Strips];
    unrolled<kTileColumns, Strips>([&](Index c, Index s) {
      tile[c][s] = Lanes{};
      __builtin_prefetch(sums + c * height + s * kStrip, 1);
    });
    for (Index i = 0; i < count; ++i, down += kStrip, across += kStrip) {
      unrolled<kTileColumns, Strips>([&](Index c, Index s) {
        tile[c][s] += across[c / kStrip * kStride + c % kStrip] *
                      *reinterpret_cast<const Lanes*>(down + s * kStride);
      });
    }
    unrolled<kTileColumns, Strips>(
        [&](Index c, Index s) { reinterpret_cast<Lanes*>(sums + c * height)[s] += tile[c][s]; });
  }

  Index length_;
  Table<Scalar> entries_;
};

}  // namespace sgfast
