// One vector register of doubles, for whichever instruction set this module is built for.
#pragma once

#include <cstring>
#include <type_traits>

#include "base/types.hpp"

namespace sgfast {

constexpr Index kLanes = Eigen::internal::packet_traits<double>::size;
using Pack = double __attribute__((vector_size(kLanes * sizeof(double))));

inline Pack load(const double* source) {
  Pack pack;
  std::memcpy(&pack, source, sizeof pack);
  return pack;
}

inline Pack load(const float* source) {
  Pack pack;
  for (Index lane = 0; lane < kLanes; ++lane) pack[lane] = source[lane];
  return pack;
}

inline void store(double* destination, Pack pack) { std::memcpy(destination, &pack, sizeof pack); }

inline double sum(Pack pack) {
  return Eigen::Map<const Eigen::Array<double, kLanes, 1>>(reinterpret_cast<const double*>(&pack))
      .sum();
}

// Covers [begin, end) with calls of body(width, first), where each width is a compile-time power of
// two, at most Widest.
template <int Widest, class Body>
inline void in_chunks(Index begin, Index end, const Body& body) {
  for (; begin + Widest <= end; begin += Widest) body(std::integral_constant<int, Widest>(), begin);
  if constexpr (Widest > 1) in_chunks<Widest / 2>(begin, end, body);
}

}  // namespace sgfast
