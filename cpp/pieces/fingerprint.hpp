#pragma once

#include <cstdint>

#include "data/design.hpp"

namespace sgfast {

// The sum of a hash of each row of some tables that stand side by side. Added up over pieces, it
// does not depend on the order of the rows, on where the pieces end, or on how they are stored.
std::uint64_t fingerprint(const std::vector<Design>& tables);

}  // namespace sgfast
