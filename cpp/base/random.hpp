// Seeded randomness. The standard library's distributions differ between vendors, so none is used.
#pragma once

#include <cstdint>
#include <utility>

#include "base/types.hpp"

namespace sgfast {

// The SplitMix64 generator of Steele, Lea and Flood.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) { state_ = bits(); }

  std::uint64_t bits() {
    std::uint64_t z = state_ += 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
  }

  double uniform() { return static_cast<double>(bits() >> 11) * 0x1p-53; }
  Index below(Index bound) { return static_cast<Index>((__uint128_t{bits()} * bound) >> 64); }

  // Independent entries of mean 0 and variance 1.
  Vector noise(Index size) {
    constexpr double kWidth = 3.4641016151377544;  // sqrt(12)
    Vector result(size);
    for (double& entry : result) entry = kWidth * (uniform() - 0.5);
    return result;
  }

  void shuffle(Indices& items) {
    for (Index i = std::ssize(items) - 1; i > 0; --i) std::swap(items[i], items[below(i + 1)]);
  }

 private:
  std::uint64_t state_;
};

}  // namespace sgfast
