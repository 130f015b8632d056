// What a classifier makes of its scores. A row has one for each class, or that of the second of
// two classes against the first.
#pragma once

#include "base/types.hpp"

namespace sgfast {

using Scores = Eigen::Ref<const RowMatrix>;

RowMatrix class_probabilities(const Scores& scores);
// The first of equals.
Eigen::VectorX<Index> best_classes(const Scores& scores);

}  // namespace sgfast
