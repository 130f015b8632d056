// The columns that a run's working sets have needed so far, each copied from the rows only once.
#pragma once

#include <list>

#include "problems/linear_objective.hpp"

namespace sgfast {

using StoredColumn = SparseRow<double, std::uint32_t>;

class ColumnCache {
 public:
  explicit ColumnCache(LinearObjective& objective);

  // See typical_shift.
  const Vector& shift() const { return shift_; }
  // These features, less their shifts, and then the intercept's ones. They last as long as the
  // cache.
  std::vector<StoredColumn> columns(const Indices& features);

  // For one model at a time to copy entries to. Fresh memory would cost more than the copying.
  struct Room {
    std::uint32_t* rows;
    float* values;
  };
  Room room(Index entries);

 private:
  LinearObjective& objective_;
  Vector shift_;
  std::list<ColumnStore> stores_;
  std::vector<StoredColumn> columns_;  // Of the design, with a size of -1 until stored.
  Eigen::VectorX<std::uint32_t> spare_rows_;
  Eigen::VectorXf spare_values_;
};

}  // namespace sgfast
