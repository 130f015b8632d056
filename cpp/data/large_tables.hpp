// Products of dense rows with a table of weights that is far too large for the cache, which a sweep
// would read again for every few rows. Tables have `outputs` adjacent entries in each row.
#pragma once

#include "data/design.hpp"

namespace sgfast {

bool is_large_table(const Design& design, Index outputs);

// See Design::multiply and Design::multiply_transposed.
Vector multiply_large(const Design& design, const Vector& weights, Index outputs);
Vector multiply_transposed_large(const Design& design, const VectorView& values, Index outputs);

}  // namespace sgfast
