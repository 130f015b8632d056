// The endless sequence of rows that a stochastic method visits. It does not depend on how many are
// asked for at a time.
#pragma once

#include <algorithm>
#include <numeric>

#include "base/random.hpp"

namespace sgfast {

class Sampler {
 public:
  // Independent draws, or one random permutation after another.
  Sampler(Index rows, bool with_replacement, std::uint64_t seed)
      : rows_(rows), random_(seed), order_(with_replacement ? 0 : rows), position_(rows) {
    std::iota(order_.begin(), order_.end(), 0);
  }

  // Valid until the next call.
  IndexSpan draw(Index count) {
    drawn_.resize(count);
    if (order_.empty()) {
      for (Index& row : drawn_) row = random_.below(rows_);
      return drawn_;
    }
    for (Index filled = 0; filled < count;) {
      if (position_ == rows_) {
        random_.shuffle(order_);
        position_ = 0;
      }
      const Index taken = std::min(count - filled, rows_ - position_);
      std::copy_n(order_.begin() + position_, taken, drawn_.begin() + filled);
      position_ += taken;
      filled += taken;
    }
    return drawn_;
  }

 private:
  Index rows_;
  Random random_;
  Indices order_;
  Index position_;
  Indices drawn_;
};

}  // namespace sgfast
