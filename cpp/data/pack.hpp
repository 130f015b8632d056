// One vector register of doubles, for whichever instruction set this module is built for.
#pragma once

#include <bit>
#include <cstring>
#include <type_traits>

#include "base/types.hpp"

namespace sgfast {

constexpr Index kLanes = Eigen::internal::packet_traits<double>::size;
using Pack = double __attribute__((vector_size(kLanes * sizeof(double))));

// A whole register, or any other power of two.
template <int Width = kLanes>
inline auto load(const double* source) {
  using Part [[gnu::vector_size(Width * sizeof(double))]] = double;
  Part part;
  std::memcpy(&part, source, sizeof part);
  return part;
}

inline Pack load(const float* source) {
  Pack pack;
  for (Index lane = 0; lane < kLanes; ++lane) pack[lane] = source[lane];
  return pack;
}

template <class Part>
inline void store(double* destination, Part part) {
  std::memcpy(destination, &part, sizeof part);
}

inline void store(float* destination, double value) { *destination = static_cast<float>(value); }

inline void store(float* destination, Pack pack) {
  using Floats [[gnu::vector_size(sizeof(Pack) / 2)]] = float;
  const auto floats = __builtin_convertvector(pack, Floats);
  std::memcpy(destination, &floats, sizeof floats);
}

inline double sum(Pack pack) {
  return Eigen::Map<const Eigen::Array<double, kLanes, 1>>(reinterpret_cast<const double*>(&pack))
      .sum();
}

// The sums of neighbouring lanes: those of `a`, and then those of `b`.
template <std::size_t... kLane>
inline Pack add_neighbours(Pack a, Pack b, std::index_sequence<kLane...> /*lanes*/) {
  return __builtin_shufflevector(a, b, (2 * kLane)...) +
         __builtin_shufflevector(a, b, (2 * kLane + 1)...);
}

// Lane i of the result is the sum of packs[i], for up to kLanes packs.
template <int Count, int Width = kLanes>
inline Pack sum_each(const Pack* packs) {
  constexpr int kHalf = Width / 2;
  if constexpr (Count <= 0) {
    return Pack{};
  } else if constexpr (Width == 1) {
    return *packs;
  } else {
    return add_neighbours(sum_each<std::min(Count, kHalf), kHalf>(packs),
                          sum_each<Count - kHalf, kHalf>(packs + std::min(Count, kHalf)),
                          std::make_index_sequence<kLanes>());
  }
}

// A row's last pack overlaps the one before it.
// This is 1 in the lanes that are new, and 0 elsewhere.
inline Pack last_lanes(Index length) {
  constexpr double kEdge[16] = {0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1};
  return load(kEdge + 8 - kLanes + length % kLanes);
}

// Calls body(outer, inner) for each pair of indices. With no loop left, the compiler keeps an array
// that they index in registers.
template <int Outer, int Inner, class Body>
[[gnu::always_inline]] inline void unrolled(const Body& body) {
#pragma GCC unroll 32
  for (int n = 0; n < Outer * Inner; ++n) body(n / Inner, n % Inner);
}

// Covers [begin, end) with calls of body(width, first), where each width is a compile-time
// constant: Widest, or a smaller power of two.
template <int Widest, class Body>
inline void in_chunks(Index begin, Index end, const Body& body) {
  for (; begin + Widest <= end; begin += Widest) body(std::integral_constant<int, Widest>(), begin);
  if constexpr (Widest > 1) in_chunks<std::bit_floor(Widest - 1U)>(begin, end, body);
}

}  // namespace sgfast
