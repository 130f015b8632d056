// Passes over the caller's raw arrays, before anything trusts them.
#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdint>

#include "base/parallel.hpp"

namespace sgfast {

// The largest magnitude, which is NaN if any value is, and the smallest that is not zero.
template <class Value>
std::pair<double, double> magnitude_range(const Value* values, Index count) {
  // Without its sign, a float's bits order as its magnitude does, with NaN on top.
  using Bits = std::conditional_t<sizeof(Value) == 8, std::uint64_t, std::uint32_t>;
  constexpr Bits kMagnitude = ~Bits{0} >> 1;
  const int tasks = threads_for(count / 8.0);
  std::vector<Bits> highs(tasks);
  std::vector<Bits> lows(tasks);
  parallel(tasks, [&](int task) {
    const Range mine = share(count, task, tasks);
    // Memory serves several streams faster than one.
    constexpr Index kStreams = 4;
    const Index stride = mine.size() / kStreams;
    Bits high = 0;
    Bits low = kMagnitude - 1;
    const auto note = [&](Index i) {
      const Bits bits = std::bit_cast<Bits>(values[i]) & kMagnitude;
      high = std::max(high, bits);
      low = std::min<Bits>(low, bits - 1);  // Zero wraps round to the top.
    };
    for (Index i = mine.begin; i < mine.begin + stride; ++i) {
      for (Index stream = 0; stream < kStreams; ++stream) note(i + stream * stride);
    }
    for (Index i = mine.begin + kStreams * stride; i < mine.end; ++i) note(i);
    highs[task] = high;
    lows[task] = low + 1;
  });
  return {std::bit_cast<Value>(std::ranges::max(highs)),
          std::bit_cast<Value>(std::ranges::min(lows))};
}

// Whether each row's columns lie in [0, features) and strictly increase. The starts must be valid.
template <class Position>
bool is_canonical(const Position* columns, const Position* starts, Index rows, Index features) {
  std::atomic<bool> canonical = true;
  parallel_ranges(rows, starts[rows] / 4.0, [&](Range mine) {
    // Columns may fail to increase only where a row begins, so count both in flat loops.
    const Index first = starts[mine.begin];
    const Index last = starts[mine.end];
    if (first == last) return;
    Index descents = 0;
    Position low = columns[first];
    Position high = columns[first];
    for (Index k = first + 1; k < last; ++k) {
      descents += static_cast<Index>(columns[k] <= columns[k - 1]);
      low = std::min(low, columns[k]);
      high = std::max(high, columns[k]);
    }
    for (Index i = mine.begin; i < mine.end; ++i) {
      const Index k = starts[i];
      if (k > first && k < starts[i + 1])
        descents -= static_cast<Index>(columns[k] <= columns[k - 1]);
    }
    if (descents != 0 || low < 0 || high >= features) canonical = false;
  });
  return canonical;
}

// Copies a matrix held as separate columns into row order, a cache-sized tile at a time.
template <class Value>
void interleave_columns(const std::vector<const Value*>& columns, Index rows, Value* destination) {
  constexpr Index kTileRows = 512;
  constexpr Index kTileColumns = 8;
  const Index features = std::ssize(columns);
  parallel_ranges(rows, 0.5 * rows * features, [&](Range mine) {
    for (Index top = mine.begin; top < mine.end; top += kTileRows) {
      const Index bottom = std::min(top + kTileRows, mine.end);
      for (Index left = 0; left < features; left += kTileColumns) {
        const Index right = std::min(left + kTileColumns, features);
        for (Index i = top; i < bottom; ++i) {
          for (Index j = left; j < right; ++j) destination[i * features + j] = columns[j][i];
        }
      }
    }
  });
}

}  // namespace sgfast
