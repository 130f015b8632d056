// Elementary functions in the forms that the losses need: vectorised, and exact in the tails.
#pragma once

#include <algorithm>
#include <cmath>

#include "base/types.hpp"

namespace sgfast {

// Beyond exp(-kTail) a probability counts as 0, which keeps slow subnormals out of the sums.
constexpr double kTail = 300;

// exp(x) for x <= 0, in place.
inline void decay(Span x) {
  constexpr double kSmallest = 1e-130;  // Just above exp(-kTail).
  x = x.max(-kTail).exp();
  for (double& entry : x) entry = entry < kSmallest ? 0 : entry;
}

// log(1 + x) for x >= 0. The last term restores what rounding 1 + x lost.
inline BlockArray log_one_plus(const BlockArray& x) {
  const BlockArray sum = 1 + x;
  return sum.log() + (x - (sum - 1)) / sum;
}

// p log(p / q) - p + q for probabilities, given log q.
inline double relative_entropy(double p, double q, double log_q) {
  return p > 0 ? std::max(p * (std::log(p) - log_q) - p + q, 0.0) : q;
}

}  // namespace sgfast
