// The least time in which this machine could do a kernel's reading or arithmetic, on the threads
// now allowed.
#pragma once

#include <cstddef>

#include "base/types.hpp"

namespace sgfast::micro {

using Bytes = std::span<const std::byte>;

// Each thread reads an equal share of the stretches, in order.
double seconds_to_read(const std::vector<Bytes>& stretches);

// With every operand in a register. A multiply-add counts as two operations.
double seconds_to_compute(double operations, bool is_single_precision);

}  // namespace sgfast::micro
