// A dense matrix that no Design can view: it has other types, or gaps, or is held by columns.
// It is read a cache-sized tile at a time.
#pragma once

#include <cstdint>
#include <variant>

#include "base/types.hpp"

namespace sgfast {

// Evenly spaced numbers.
struct Strand {
  std::variant<const double*, const float*, const std::int64_t*, const std::int32_t*,
               const std::int16_t*, const std::int8_t*, const std::uint64_t*, const std::uint32_t*,
               const std::uint16_t*, const std::uint8_t*>
      first;
  Index stride;
};

class StridedMatrix {
 public:
  StridedMatrix(std::vector<Strand> columns, Index rows);
  // Each further column begins `spacing` items after the one before.
  StridedMatrix(Strand column, Index spacing, Index rows, Index features);

  // Copies it into row order, and returns its magnitude_range.
  template <class Value>
  std::pair<double, double> copy_to(Value* destination) const;
  // As Design::multiply, with an intercept.
  Vector multiply(const Vector& weights, Index outputs) const;

 private:
  // Whether a row lies closer together than a column does.
  bool is_by_rows() const;
  // The rows one after another, or the columns.
  template <class Value>
  void read_rows(Range rows, Value* destination) const;
  template <class Value>
  void read_columns(Range rows, Range columns, Value* destination) const;
  // Calls body(task, tile) for each tile of rows, on `tasks` threads.
  template <class Body>
  void for_tiles(int tasks, Body body) const;

  std::vector<Strand> columns_;  // All of them, or only the first.
  Index spacing_ = 0;
  Index rows_;
  Index features_;
};

}  // namespace sgfast
