#include "data/inspect.hpp"

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "base/parallel.hpp"
#include "data/pack.hpp"

namespace sgfast {

template <class Value>
std::pair<double, double> magnitude_range(const Value* values, Index count) {
  const int tasks = threads_for(count / 8.0);
  Eigen::ArrayXd highs(tasks);
  Eigen::ArrayXd lows(tasks);
  parallel(tasks, [&](int task) {
    // Memory serves several streams faster than one.
    constexpr Index kStreams = 8;
    const Range mine = share(count, task, tasks);
    const Index stride = mine.size() / (kStreams * kLanes) * kLanes;
    const Pack zero{};
    const Pack infinite = zero + kInfinity;
    Pack high[2] = {zero, zero};
    Pack low[2] = {infinite, infinite};
    const auto note = [&](Pack pack, Index chain) {
      // Anything that is not finite counts as infinite, since NaN fails every comparison.
      Pack size = pack > -pack ? pack : -pack;
      size = size < infinite ? size : infinite;
      high[chain] = size > high[chain] ? size : high[chain];
      size = size > zero ? size : infinite;
      low[chain] = size < low[chain] ? size : low[chain];
    };
    for (Index i = mine.begin; i < mine.begin + stride; i += kLanes) {
      for (Index stream = 0; stream < kStreams; ++stream)
        note(load(values + i + stream * stride), stream % 2);
    }
    for (Index i = mine.begin + kStreams * stride; i < mine.end; ++i)
      note(zero + double{values[i]}, 0);
    highs[task] = 0;
    lows[task] = kInfinity;
    for (Index lane = 0; lane < kLanes; ++lane) {
      highs[task] = std::max({highs[task], high[0][lane], high[1][lane]});
      lows[task] = std::min({lows[task], low[0][lane], low[1][lane]});
    }
  });
  return {highs.maxCoeff(), lows.minCoeff()};
}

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

template std::pair<double, double> magnitude_range(const double*, Index);
template std::pair<double, double> magnitude_range(const float*, Index);
template bool is_canonical(const std::int32_t*, const std::int32_t*, Index, Index);
template bool is_canonical(const std::int64_t*, const std::int64_t*, Index, Index);
template void interleave_columns(const std::vector<const double*>&, Index, double*);
template void interleave_columns(const std::vector<const float*>&, Index, float*);

}  // namespace sgfast
