// Losses that are 0 over a zone of predictions, and grow with the distance s from that zone.
#pragma once

#include "losses/loss.hpp"

namespace sgfast {

struct DeadZone {
  // The zone is |prediction - target| < edge for a residual, and else target * prediction > edge.
  bool is_residual;
  double edge;
  // The loss is s^2 up to the knee and linear beyond it, or s itself if the knee is 0.
  double knee;
  // A typical s, which stands in for the curvature that s itself lacks.
  double reach;
};

std::shared_ptr<Loss> dead_zone_loss(DeadZone shape);

}  // namespace sgfast
