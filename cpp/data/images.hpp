// What the rows say of a few directions, with the digits that their Gram matrix would lose.
#pragma once

#include "data/gram.hpp"

namespace sgfast {

// For the frame's columns A and their images Y = A directions: the lower triangle of
// Y' diag(weights) Y, and below it A' diag(weights) Y. The latter is left out if there are as many
// directions as columns, which must then form an upper triangle.
Matrix image_products(const Design& design, const VectorView& weights, const Frame& frame,
                      const Matrix& directions);

}  // namespace sgfast
