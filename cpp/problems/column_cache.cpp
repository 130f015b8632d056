#include "problems/column_cache.hpp"

#include "problems/row_metric.hpp"

namespace sgfast {

ColumnCache::ColumnCache(LinearObjective& objective)
    : objective_(objective),
      shift_(typical_shift(objective)),
      columns_(objective.columns(), {nullptr, nullptr, -1}) {}

std::vector<StoredColumn> ColumnCache::columns(const Indices& features) {
  Indices missing;
  std::ranges::copy_if(features, std::back_inserter(missing),
                       [&](Index j) { return columns_[j].size < 0; });
  if (!missing.empty()) {
    const bool needs_ones = objective_.intercept() && stores_.empty();
    const ColumnStore& store =
        stores_.emplace_back(objective_.design(), missing, shift_(missing), needs_ones);
    for (Index place = 0; place < std::ssize(missing); ++place)
      columns_[missing[place]] = store[place];
    if (needs_ones) columns_.back() = store[std::ssize(missing)];
    objective_.passes += 2;
  }
  std::vector<StoredColumn> result;
  result.reserve(features.size() + 1);
  for (const Index j : features) result.push_back(columns_[j]);
  if (objective_.intercept()) result.push_back(columns_.back());
  return result;
}

ColumnCache::Room ColumnCache::room(Index entries) {
  if (entries > spare_rows_.size()) {
    spare_rows_.resize(2 * entries);
    spare_values_.resize(2 * entries);
  }
  return {spare_rows_.data(), spare_values_.data()};
}

}  // namespace sgfast
