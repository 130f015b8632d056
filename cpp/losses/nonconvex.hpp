// Losses whose curvature may be negative.
#pragma once

#include <functional>

#include "losses/loss.hpp"

namespace sgfast {

std::shared_ptr<Loss> sigmoid_squared_loss();  // Targets in [0, 1].

// Returns one row's loss, and writes its first and second derivatives.
using RowCallback = double (*)(double prediction, double target, double* derivatives);
std::shared_ptr<Loss> compiled_loss(RowCallback callback);

// Writes whichever of a block's values, slopes and curvatures are not null.
using BlockCallback = std::function<void(Block, double* value, double* slope, double* curvature)>;
std::shared_ptr<Loss> interpreted_loss(BlockCallback callback);

// Whether this is one of the two above, and none of the curvatures that it has given was negative.
bool is_convex_so_far(const Loss& loss);

}  // namespace sgfast
