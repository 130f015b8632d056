#include "data/columns.hpp"

#include <algorithm>
#include <array>
#include <stdexcept>

#include "base/parallel.hpp"
#include "data/pack.hpp"

namespace sgfast {
namespace {

// For each feature, over the rows that store it: the sums of w, w e and w e^2, with e = x - pivot.
using PowerSums = Eigen::Array<double, Eigen::Dynamic, 3>;

template <class Value>
PowerSums power_sums(const Rows<Dense<Value>>& rows, Range range, const VectorView& weights,
                     const Vector& pivot, double total) {
  PowerSums sums = PowerSums::Zero(pivot.size(), 3);
  sums.col(0).setConstant(total);
  const Index features = pivot.size();
  in_chunks<8>(range.begin, range.end, [&](auto height, Index i) {
    const Value* x[height];
    for (int r = 0; r < height; ++r) x[r] = rows[i + r].values;
    // `read` gives a number or a pack of them.
    const auto deviations = [&](Index j, auto read) {
      const auto centre = read(pivot.data() + j);
      std::array<std::remove_const_t<decltype(centre)>, 2> powers{};
      for (int r = 0; r < height; ++r) {
        const auto deviation = read(x[r] + j) - centre;
        powers[0] += weights[i + r] * deviation;
        powers[1] += weights[i + r] * deviation * deviation;
      }
      return powers;
    };
    const auto add_pack = [&](Index j, Pack counted) {
      const auto powers = deviations(j, [](const auto* values) { return load(values); });
      for (int p = 0; p < 2; ++p)
        store(&sums(j, p + 1), load(&sums(j, p + 1)) + counted * powers[p]);
    };
    for (Index j = 0; j + kLanes <= features; j += kLanes) add_pack(j, Pack{} + 1);
    if (features > kLanes && features % kLanes != 0)
      add_pack(features - kLanes, last_lanes(features));
    for (Index j = 0; features < kLanes && j < features; ++j) {
      const auto powers = deviations(j, [](const auto* value) { return double{*value}; });
      for (int p = 0; p < 2; ++p) sums(j, p + 1) += powers[p];
    }
  });
  return sums;
}

template <class Value, class Position>
PowerSums power_sums(const Rows<Csr<Value, Position>>& rows, Range range, const VectorView& weights,
                     const Vector& pivot, double /*total*/) {
  // One vector operation adds (1, e, e^2) to a feature's adjacent sums.
  using Four = Eigen::Array4d;
  Eigen::Array<double, 4, Eigen::Dynamic> sums =
      Eigen::Array<double, 4, Eigen::Dynamic>::Zero(4, pivot.size());
  double* const table = sums.data();
  const double* const pivots = pivot.data();
  for (Index i = range.begin; i < range.end; ++i) {
    if (weights[i] == 0) continue;
    const auto row = rows[i];
    const Four constant = weights[i] * Four(1, 0, 0, 0);
    const Four linear = weights[i] * Four(0, 1, 0, 0);
    const Four quadratic = weights[i] * Four(0, 0, 1, 0);
    for (Index k = 0; k < row.size; ++k) {
      const Index j = row.column(k);
      const double deviation = row.value(k) - pivots[j];
      Four::Map(table + 4 * j) += constant + deviation * (linear + deviation * quadratic);
    }
  }
  return sums.topRows<3>().transpose();
}

}  // namespace

ColumnMoments column_moments(const Design& design, const VectorView& weights) {
  // Measuring from the heaviest row bounds the cancellation, and gives a constant no spread at all.
  Vector pivot = Vector::Zero(design.features());
  const Index heaviest =
      std::find(weights.begin(), weights.end(), weights.maxCoeff()) - weights.begin();
  design.visit([&](const auto& rows) {
    const auto row = rows[std::min(heaviest, design.rows() - 1)];
    for (Index k = 0; k < row.size; ++k) pivot[row.column(k)] = row.value(k);
  });

  // Each task pays for every feature.
  const int tasks = threads_for(design.work() - 4.0 * design.features());
  std::vector<PowerSums> sums(tasks);
  std::vector<double> totals(tasks);
  parallel(tasks, [&](int task) {
    const Range mine = share(design.rows(), task, tasks);
    // Added in the order of a feature's weights, so that a full feature matches it to the bit.
    double total = 0;
    for (Index i = mine.begin; i < mine.end; ++i) total += weights[i];
    totals[task] = total;
    sums[task] = design.visit(
        [&](const auto& rows) { return power_sums(rows, mine, weights, pivot, total); });
  });
  for (int task = 1; task < tasks; ++task) {
    sums[0] += sums[task];
    totals[0] += totals[task];
  }

  const double total = totals[0];
  const auto absent = total - sums[0].col(0);
  const Eigen::ArrayXd offset = (sums[0].col(1) - absent * pivot.array()) / (total > 0 ? total : 1);
  return {total, pivot.array() + offset,
          (sums[0].col(2) + absent * pivot.array().square() - total * offset.square()).max(0.0),
          sums[0].col(0)};
}

Indices places_of(const Indices& features, Index count) {
  Indices places(count, -1);
  for (Index place = 0; place < std::ssize(features); ++place) places[features[place]] = place;
  return places;
}

ColumnStore::ColumnStore(const Design& design, const Indices& features, const Vector& shift,
                         bool ones) {
  if (design.rows() > std::numeric_limits<std::uint32_t>::max()) {
    throw std::length_error("coordinate descent takes at most 2**32 - 1 rows");
  }
  const Indices places = places_of(features, design.features());
  const Index chosen = std::ssize(features);
  const Index count = chosen + static_cast<Index>(ones);
  const int tasks = threads_for(design.work());
  const auto for_entries = [&](auto body) {
    parallel(tasks, [&](int task) {
      const Range mine = share(design.rows(), task, tasks);
      design.visit([&](const auto& view) {
        for (Index i = mine.begin; i < mine.end; ++i) {
          for_chosen(view[i], features, places, [&](Index place, double value) {
            body(task, i, place, value - shift[place]);
          });
          if (ones) body(task, i, chosen, 1.0);
        }
      });
    });
  };

  // Each task counts its entries in each column, and then fills its own stretch of that column.
  std::vector<Indices> cursors(tasks, Indices(count));
  for_entries([&](int task, Index, Index place, double) { ++cursors[task][place]; });
  starts.assign(count + 1, 0);
  for (Index place = 0; place < count; ++place) {
    Index end = starts[place];
    for (Indices& cursor : cursors) end += std::exchange(cursor[place], end);
    starts[place + 1] = end;
  }
  rows.resize(starts.back());
  values.resize(starts.back());
  for_entries([&](int task, Index i, Index place, double value) {
    const Index slot = cursors[task][place]++;
    rows[slot] = static_cast<std::uint32_t>(i);
    values[slot] = value;
  });
}

}  // namespace sgfast
