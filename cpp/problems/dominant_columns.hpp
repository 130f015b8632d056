// For wide models with a few columns that their penalty hardly touches, such as a timestamp beside
// words. Their l2 says next to nothing of the gap, so they get a factor of their own block H_DD.
//
// Let W be the sum of the other columns' curvatures, each over its l2. However well those imitate
// the dominant ones, the Hessian is at least
//   (1 - e) diag(l2) among the others, and e / (e + W) H_DD among the dominant.
#pragma once

#include "problems/linear_preconditioners.hpp"

namespace sgfast {

using FactorsAmong = std::function<Factors(const Indices& features)>;

// A CentredDiagonal, with factors among the dominant features if there are some.
PreconditionerPtr diagonal_preconditioner(LinearForm& objective, const ColumnMoments& moments,
                                          double share, const FactorsAmong& factors_among);

}  // namespace sgfast
