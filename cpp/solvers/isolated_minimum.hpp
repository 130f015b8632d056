// Gauss-Newton cannot recognise a minimum at which the Jacobian is singular and the residuals' own
// curvature holds the parameters in place, as that of x^2 + 1. The full Hessian can.
#pragma once

#include "problems/residuals.hpp"

namespace sgfast {

// The relative gap by Newton's model in the parameters that are `varying`, from differences of
// values; infinite unless the Hessian is clearly positive definite.
double isolated_minimum_gap(Residuals& residuals, const Fit& fit, const Indices& varying);

}  // namespace sgfast
