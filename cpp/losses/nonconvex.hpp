// Losses whose curvature may be negative.
#pragma once

#include "losses/loss.hpp"

namespace sgfast {

std::shared_ptr<Loss> sigmoid_squared_loss();  // Targets in [0, 1].

}  // namespace sgfast
