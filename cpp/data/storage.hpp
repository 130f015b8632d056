// Read-only views of the caller's matrix, and of its rows.
// These are the only types that templates range over.
#pragma once

#include <cstdint>
#include <variant>

#include "base/types.hpp"

namespace sgfast {

template <class Value>
struct DenseRow {
  static constexpr bool kSparse = false;
  const Value* values;
  Index size;

  static Index column(Index k) { return k; }
  double value(Index k) const { return values[k]; }
};

template <class Value, class Position>
struct SparseRow {
  static constexpr bool kSparse = true;
  const Value* values;
  const Position* columns;  // Strictly increasing.
  Index size;

  Index column(Index k) const { return columns[k]; }
  double value(Index k) const { return values[k]; }
};

template <class Value>
struct Dense {
  static constexpr bool kSparse = false;
  const Value* values;
  Index features;

  DenseRow<Value> row(Index i) const { return {values + i * features, features}; }
  void prefetch_extent(Index /*i*/) const {}
};

template <class Value, class Position>
struct Csr {
  static constexpr bool kSparse = true;
  const Value* values;
  const Position* columns;
  const Position* starts;

  SparseRow<Value, Position> row(Index i) const {
    return {values + starts[i], columns + starts[i], starts[i + 1] - starts[i]};
  }
  void prefetch_extent(Index i) const { __builtin_prefetch(starts + i); }
};

using Storage =
    std::variant<Dense<double>, Dense<float>, Csr<double, std::int32_t>, Csr<double, std::int64_t>,
                 Csr<float, std::int32_t>, Csr<float, std::int64_t>>;

// All rows of a storage, or those listed in `selection`.
template <class Stored>
struct Rows {
  static constexpr bool kSparse = Stored::kSparse;
  Stored stored;
  const Index* selection;

  Index source(Index i) const { return selection != nullptr ? selection[i] : i; }
  auto operator[](Index i) const { return stored.row(source(i)); }
};

}  // namespace sgfast
