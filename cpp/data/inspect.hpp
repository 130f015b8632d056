// Passes over the caller's raw arrays, before anything trusts them.
#pragma once

#include "base/types.hpp"

namespace sgfast {

// The largest magnitude, which is infinite if any value is NaN, and the smallest that is not zero.
template <class Value>
std::pair<double, double> magnitude_range(const Value* values, Index count);

struct Extremes {
  double low;
  double high;
  bool are_all;  // Whether every value is one of the two, which NaN is not.
};
Extremes extremes(const ConstSpan& values);

// Whether the starts never decrease, and each row's columns lie in [0, features) and strictly
// increase. The first and last starts must be valid.
template <class Position>
bool is_canonical(const Position* columns, const Position* starts, Index rows, Index features);

// Lists the features that occur in `columns` or in `also`, and writes each column's place there.
// It gives up, and lists none, if there are more than `most`.
template <class Position>
Indices renumber_columns(std::span<const Position> columns, Index features, IndexSpan also,
                         Index most, Position* places);

}  // namespace sgfast
