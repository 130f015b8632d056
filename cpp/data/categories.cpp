#include "data/categories.hpp"

#include <algorithm>

#include "base/parallel.hpp"

namespace sgfast {
namespace {

// What some rows say of a feature.
struct Tally {
  Index earliest = 0;  // A run that reaches it, and of which no row stores two, begins no sooner.
  Index ones = 0;      // The rows that store it as a 1.
};

std::vector<Tally> tally_first_rows(const Design& design, Index count) {
  const int tasks = threads_for(design.work() * count / design.rows() - design.features());
  std::vector<std::vector<Tally>> tallies(tasks);
  parallel(tasks, [&](int task) {
    tallies[task].resize(design.features());
    const Range mine = share(count, task, tasks);
    design.visit([&](const auto& rows) {
      for (Index i = mine.begin; i < mine.end; ++i) {
        const auto row = rows[i];
        for (Index k = 0, after = 0; k < row.size; after = row.column(k++) + 1) {
          Tally& tally = tallies[task][row.column(k)];
          tally.earliest = std::max(tally.earliest, after);
          tally.ones += static_cast<Index>(row.value(k) == 1);
        }
      }
    });
  });
  for (int task = 1; task < tasks; ++task) {
    std::ranges::transform(tallies[0], tallies[task], tallies[0].begin(), [](Tally a, Tally b) {
      return Tally{std::max(a.earliest, b.earliest), a.ones + b.ones};
    });
  }
  return std::move(tallies[0]);
}

Eigen::VectorX<Index> starts_by_first_rows(const Design& design, Index count) {
  const std::vector<Tally> tallies = tally_first_rows(design, count);
  Eigen::VectorX<Index> starts(design.features());
  for (Index j = 0, start = 0; j < starts.size(); ++j)
    starts[j] = start = std::max(start, tallies[j].earliest);
  return starts;
}

// The longest run of features of which none of the first `count` rows stores two.
Range exclusive_run(const Design& design, Index count) {
  const Eigen::VectorX<Index> starts = starts_by_first_rows(design, count);
  Range longest;
  for (Index j = 0; j < starts.size(); ++j) {
    if (const Range run{starts[j], j + 1}; run.size() > longest.size()) longest = run;
  }
  return longest;
}

std::vector<Indices> complete_runs(const Design& design, Index count) {
  const std::vector<Tally> tallies = tally_first_rows(design, count);
  std::vector<Indices> complete;
  Index ones = 0;
  for (Range run; run.end < design.features();) {
    const Tally& tally = tallies[run.end++];
    for (ones += tally.ones; run.begin < tally.earliest; ++run.begin)
      ones -= tallies[run.begin].ones;
    if (ones < count) continue;
    Indices& levels = complete.emplace_back();
    for (; run.begin < run.end; ++run.begin) {
      if (tallies[run.begin].ones > 0) levels.push_back(run.begin);
    }
    ones = 0;
  }
  return complete;
}

}  // namespace

Range eliminable_features(const Design& design) {
  constexpr Index kFewestFeatures = 300;  // Fewer are as quickly factored whole.
  constexpr double kLongestRow = 100;
  constexpr double kSpareEntries = 1 << 22;
  const Index features = design.features();
  if (!design.is_sparse() || features < kFewestFeatures || features > 4 * design.rows() ||
      design.row_length() > kLongestRow)
    return {};
  // A few rows rule out most data.
  if (4 * exclusive_run(design, design.rows() / 32).size() <= features) return {};
  const Range run = exclusive_run(design, design.rows());
  const double border = 1.0 * run.size() * (design.columns() - run.size());
  const bool is_worth_it = 4 * run.size() > features && run.size() < design.columns() &&
                           border < kSpareEntries + 4 * design.rows() * design.row_length();
  return is_worth_it ? run : Range();
}

Eigen::VectorX<Index> exclusive_starts(const Design& design) {
  return starts_by_first_rows(design, design.rows());
}

std::vector<Indices> complete_categories(const Design& design) {
  // A few rows rule out most data.
  if (!design.is_sparse() || complete_runs(design, design.rows() / 32 + 1).empty()) return {};
  return complete_runs(design, design.rows());
}

}  // namespace sgfast
