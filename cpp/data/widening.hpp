// Moves a table with a row for each of some features to one with rows for more, in place.
#pragma once

#include "base/types.hpp"

namespace sgfast {

class Widening {
 public:
  // Both increase, and `wider` holds all of `features`.
  Widening(IndexSpan features, IndexSpan wider) {
    for (Index place = 0, old = 0; place < std::ssize(wider); ++place) {
      if (old < std::ssize(features) && features[old] == wider[place]) {
        ++old;
      } else {
        gaps_.push_back(old);
      }
    }
  }

  // New rows are zero. Whatever follows the features' rows, such as an intercept, stays last.
  template <class Flat>
  void apply(Flat& table, Index width) const {
    Index end = table.size();
    table.conservativeResize(end + std::ssize(gaps_) * width);
    auto* const entries = table.data();
    for (Index count = std::ssize(gaps_); count > 0; --count) {
      const Index begin = gaps_[count - 1] * width;
      std::copy_backward(entries + begin, entries + end, entries + end + count * width);
      std::fill_n(entries + begin + (count - 1) * width, width, 0);
      end = begin;
    }
  }

 private:
  Indices gaps_;  // For each new row, how many old ones come before it.
};

}  // namespace sgfast
