#include "data/compress.hpp"

#include <bit>
#include <numeric>

#include "base/parallel.hpp"

namespace sgfast {
namespace {

// Finding a word's worth of places at once leaves one branch for each entry that is kept.
template <class Value>
Index compress_row(DenseRow<Value> row, Value* values, std::int32_t* columns) {
  constexpr Index kWord = 64;
  Index count = 0;
  for (Index first = 0; first < row.size; first += kWord) {
    const Value* const entries = row.values + first;
    const Index width = std::min(kWord, row.size - first);
    std::uint64_t kept = 0;
#pragma omp simd reduction(| : kept)
    for (Index j = 0; j < width; ++j) kept |= static_cast<std::uint64_t>(entries[j] != 0) << j;
    for (; kept != 0; kept &= kept - 1, ++count) {
      values[count] = entries[std::countr_zero(kept)];
      columns[count] = static_cast<std::int32_t>(first + std::countr_zero(kept));
    }
  }
  return count;
}

}  // namespace

template <class Value>
Index compress_rows(Dense<Value> dense, std::span<Value> values, std::int32_t* columns,
                    std::span<std::int32_t> starts) {
  const Index rows = std::ssize(starts) - 1;
  const int tasks = threads_for(0.25 * rows * dense.features);
  std::vector<Range> written(tasks);
  parallel(tasks, [&](int task) {
    const Range mine = share(rows, task, tasks);
    const Range room = share(std::ssize(values), task, tasks);
    Index end = room.begin;
    for (Index i = mine.begin; i < mine.end; ++i) {
      if (i % 1024 == 0) checkpoint();
      if (end + dense.features > room.end) {
        written[task].end = -1;
        return;
      }
      const Index count = compress_row(dense.row(i), &values[end], columns + end);
      starts[i + 1] = static_cast<std::int32_t>(count);
      end += count;
    }
    written[task] = {room.begin, end};
  });

  Index end = 0;
  for (const Range part : written) {
    if (part.end < 0) return -1;
    std::shift_left(values.data() + end, values.data() + part.end, part.begin - end);
    std::shift_left(columns + end, columns + part.end, part.begin - end);
    end += part.size();
  }
  starts[0] = 0;
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  return end;
}

template Index compress_rows(Dense<double>, std::span<double>, std::int32_t*,
                             std::span<std::int32_t>);
template Index compress_rows(Dense<float>, std::span<float>, std::int32_t*,
                             std::span<std::int32_t>);

}  // namespace sgfast
