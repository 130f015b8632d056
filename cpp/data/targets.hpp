// Least squares for several targets in one pass, without a copy of them or of their residuals.
#pragma once

#include "data/design.hpp"

namespace sgfast {

using Targets = Eigen::Map<const RowMatrix>;

// For the residuals R = targets - A parameters, where a parameter's targets are adjacent.
struct ResidualSums {
  Vector products;  // A' diag(weights) R, in the same layout.
  Vector squares;   // The weighted sum of squares of each column of R.
};

ResidualSums residual_sums(const Design& design, const VectorView& weights,
                           const Vector& parameters, const Targets& targets);

// A' diag(weights) A directions.
Vector gram_product(const Design& design, const VectorView& weights, const Vector& directions);

}  // namespace sgfast
