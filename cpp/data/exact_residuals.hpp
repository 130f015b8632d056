// The least-squares gradient, computed as if in twice the working precision.
#pragma once

#include "data/design.hpp"

namespace sgfast {

// With r = A x + offset - target, sets gradient = A' (weights r) and returns sum(weights r^2) / 2.
// A null offset is 0, and null weights are 1 / rows.
double exact_least_squares(const Design& design, const Vector& x, const double* target,
                           const double* offset, const double* weights, Vector& gradient);

}  // namespace sgfast
