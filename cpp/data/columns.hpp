// What the solvers learn about the columns of a design.
#pragma once

#include "data/design.hpp"

namespace sgfast {

// Weighted moments of each feature, accurate however far its values lie from zero.
struct ColumnMoments {
  double total = 0;  // The sum of the weights.
  Vector mean;
  Vector spread;  // The weighted sum of squares about the mean.
  Vector stored;  // The weight of the rows that store the feature.

  // The mean of each feature that every row stores, and 0 for the others. Subtracting it keeps a
  // matrix sparse, and removes every mean that could be large beside its spread.
  Vector shift() const { return (stored.array() == total).select(mean, 0); }
  Vector squares_about(const Vector& centre) const {
    return spread + total * (mean - centre).cwiseAbs2();
  }
};

ColumnMoments column_moments(const Design& design, const VectorView& weights);

// A copy of some shifted features, one after another, and then perhaps of a column of ones.
struct ColumnStore {
  ColumnStore(const Design& design, const Indices& features, const Vector& shift, bool ones);

  SparseRow<double, std::uint32_t> operator[](Index j) const {
    return {values.data() + starts[j], rows.data() + starts[j], starts[j + 1] - starts[j]};
  }

  Indices starts;
  Eigen::Matrix<std::uint32_t, Eigen::Dynamic, 1> rows;
  Vector values;
};

// Calls body(place, value) for each stored entry of `row` that is among `features`. A dense row
// looks them up in that list, and a sparse row in `places`, its inverse.
template <class Value, class Body>
void for_chosen(DenseRow<Value> row, const Indices& features, const Indices& /*places*/,
                Body body) {
  for (Index place = 0; place < std::ssize(features); ++place) {
    body(place, row.value(features[place]));
  }
}

template <class Value, class Position, class Body>
void for_chosen(SparseRow<Value, Position> row, const Indices& /*features*/, const Indices& places,
                Body body) {
  // Whether an entry is chosen is unpredictable, so first sift them without a branch.
  constexpr Index kStretch = 256;
  Index kept[kStretch];
  for (Index first = 0; first < row.size; first += kStretch) {
    Index count = 0;
    for (Index k = first; k < std::min(first + kStretch, row.size); ++k) {
      kept[count] = k;
      count += static_cast<Index>(places[row.column(k)] >= 0);
    }
    for (Index n = 0; n < count; ++n) body(places[row.column(kept[n])], row.value(kept[n]));
  }
}

// Each feature's place in `features`, or -1.
Indices places_of(const Indices& features, Index count);

}  // namespace sgfast
