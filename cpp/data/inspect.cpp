#include "data/inspect.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdint>

#include "base/parallel.hpp"
#include "data/pack.hpp"

namespace sgfast {

// Without their signs, floats sort as their bits do, and NaN comes last.
template <class Value>
std::pair<double, double> magnitude_range(const Value* values, Index count) {
  using Bits = std::conditional_t<sizeof(Value) == 4, std::int32_t, std::int64_t>;
  constexpr auto kInfinite = std::bit_cast<Bits>(std::numeric_limits<Value>::infinity());
  const int tasks = threads_for(count / 8.0);
  std::vector<Bits> highs(tasks);
  std::vector<Bits> lows(tasks, kInfinite);
  parallel(tasks, [&](int task) {
    // Memory serves several streams faster than one.
    constexpr Index kStreams = 8;
    constexpr Index kWidth = sizeof(Pack) / sizeof(Value);
    using Sizes [[gnu::vector_size(sizeof(Pack))]] = Bits;
    const Range mine = share(count, task, tasks);
    const Index stride = mine.size() / (kStreams * kWidth) * kWidth;
    const Sizes infinite = Sizes{} + kInfinite;
    Sizes high{};
    Sizes low = infinite;
    const auto note = [&](Sizes bits) {
      const Sizes size = bits & std::numeric_limits<Bits>::max();
      const Sizes nonzero = size == 0 ? infinite : size;
      high = size > high ? size : high;
      low = nonzero < low ? nonzero : low;
    };
    for (Index i = mine.begin; i < mine.begin + stride; i += kWidth) {
      for (Index stream = 0; stream < kStreams; ++stream) {
        Sizes bits;
        std::memcpy(&bits, values + i + stream * stride, sizeof bits);
        note(bits);
      }
    }
    for (Index i = mine.begin + kStreams * stride; i < mine.end; ++i)
      note(Sizes{} + std::bit_cast<Bits>(values[i]));
    for (Index lane = 0; lane < kWidth; ++lane) {
      highs[task] = std::clamp<Bits>(high[lane], highs[task], kInfinite);
      lows[task] = std::min<Bits>(lows[task], low[lane]);
    }
  });
  return {std::bit_cast<Value>(std::ranges::max(highs)),
          std::bit_cast<Value>(std::ranges::min(lows))};
}

Extremes extremes(const ConstSpan& values) {
  const double low = values.minCoeff();
  const double high = values.maxCoeff();
  Index others = 0;
  for (Index i = 0; i < values.size(); ++i)
    others += static_cast<Index>(values[i] != low) & static_cast<Index>(values[i] != high);
  return {low, high, others == 0};
}

template <class Position>
bool is_canonical(const Position* columns, const Position* starts, Index rows, Index features) {
  if (!std::is_sorted(starts, starts + rows + 1)) return false;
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

// One bit a feature stays in cache where a table of places would not.
template <class Position>
Indices renumber_columns(std::span<const Position> columns, Index features, IndexSpan also,
                         Index most, Position* places) {
  const auto bit = [](std::uint64_t j) { return std::uint64_t{1} << j % 64; };
  std::vector<std::uint64_t> words(features / 64 + 1);
  for (const std::uint64_t j : columns) words[j / 64] |= bit(j);
  for (const std::uint64_t j : also) words[j / 64] |= bit(j);

  Indices earlier(words.size() + 1);
  for (std::size_t word = 0; word < words.size(); ++word)
    earlier[word + 1] = earlier[word] + std::popcount(words[word]);
  if (earlier.back() > most) return {};
  // Listing a fixed number of bits at a time, and overwriting the surplus, spares the branches.
  constexpr Index kStride = 4;
  Indices kept(earlier.back() + kStride);
  for (Index word = 0; word < std::ssize(words); ++word) {
    std::uint64_t rest = words[word];
    Index place = earlier[word];
    do {
      for (Index n = 0; n < kStride; ++n, rest &= rest - 1)
        kept[place++] = 64 * word + std::countr_zero(rest);
    } while (rest != 0);
  }
  kept.resize(earlier.back());
  parallel_ranges(std::ssize(columns), columns.size(), [&](Range mine) {
    for (Index k = mine.begin; k < mine.end; ++k) {
      const std::uint64_t j = columns[k];
      places[k] = earlier[j / 64] + std::popcount(words[j / 64] & (bit(j) - 1));
    }
  });
  return kept;
}

template std::pair<double, double> magnitude_range(const double*, Index);
template std::pair<double, double> magnitude_range(const float*, Index);
template bool is_canonical(const std::int32_t*, const std::int32_t*, Index, Index);
template bool is_canonical(const std::int64_t*, const std::int64_t*, Index, Index);
template Indices renumber_columns(std::span<const std::int32_t>, Index, IndexSpan, Index,
                                  std::int32_t*);
template Indices renumber_columns(std::span<const std::int64_t>, Index, IndexSpan, Index,
                                  std::int64_t*);

}  // namespace sgfast
