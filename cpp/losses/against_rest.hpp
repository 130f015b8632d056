// One two-class loss for each of several classes against the rest, so that one pass fits them all.
#pragma once

#include "losses/loss.hpp"

namespace sgfast {

// The target is a class number, and the outputs stand for `classes`. `binary` is given the target 1
// for a row's own class, and `other_target` for the others. It serves per-sample loops only.
std::shared_ptr<Loss> against_rest_loss(std::shared_ptr<const Loss> binary, double other_target,
                                        Range classes);

}  // namespace sgfast
