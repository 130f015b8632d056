// Finds the one-hot columns of a sparse table.
#pragma once

#include "data/design.hpp"

namespace sgfast {

// A run of features of which no row stores two, such as the levels of one category, if it is long
// enough to be worth eliminating from a factor.
Range eliminable_features(const Design& design);

// For each feature, the first at which a run of which no row stores two can begin and reach it.
Eigen::VectorX<Index> exclusive_starts(const Design& design);

// Runs of features of which every row stores exactly one, as a 1. Empty columns are left out.
std::vector<Indices> complete_categories(const Design& design);

}  // namespace sgfast
