// Second moments of some rows, in a form that adds up without losing the digits of a column that
// lies far from zero: each sum is taken about its own mean, and moved when two sums meet.
#pragma once

#include "data/columns.hpp"

namespace sgfast {

struct CentredSums {
  ColumnMoments moments;   // Of every feature.
  Vector shift;            // Of the features of `gram`.
  Matrix gram;             // A lower triangle among those and the intercept; perhaps empty.
  bool is_single = false;  // Whether any part of `gram` was summed in single precision.
  Matrix border;           // Between the columns of `gram` and any eliminated features.

  // `features` are those of `gram`. Without an intercept nothing can be shifted.
  void add(CentredSums other, const Indices& features, bool intercept);

 private:
  void recentre(const Vector& new_shift);
};

}  // namespace sgfast
