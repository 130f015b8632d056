// A batch's gradient for a linear model, at the cost of the batch's stored entries.
//
// The l2 penalty of a feature is shared among the rows that store it. That is unbiased, and exact
// for a feature that every row stores and for a batch of all the rows.
#pragma once

#include "problems/linear_objective.hpp"

namespace sgfast {

class SparseBatch {
 public:
  explicit SparseBatch(LinearObjective& objective);

  // Writes the gradient's entries for the columns that it returns. The others are 0.
  IndexSpan gradient(const Vector& x, IndexSpan rows, Vector& gradient);
  // No batch reaches a feature that no row stores, so its penalty must be settled beforehand.
  void clear_unstored(Vector& x) const;

 private:
  LinearObjective& objective_;
  Vector l2_per_hit_;
  Indices columns_;
  std::vector<int> hits_;
  Vector slopes_;
};

// Each feature's sum of (entry - shift)^2 over its sum of |entry - shift|: the size of an entry
// that is not 0, however rare those are.
Vector typical_entries(const Design& design, const Vector& shift);

}  // namespace sgfast
