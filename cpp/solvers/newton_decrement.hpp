// How far a quadratic model says that the objective can still fall. Unlike the gradient's norm,
// g' inverse(H) g / 2 is the same in any units.
#pragma once

#include "linalg/conjugate_gradient.hpp"
#include "problems/objective.hpp"

namespace sgfast {

struct Decrement {
  double gap;  // With a safety margin.
  Vector step;
};

// Sharpens the estimate until what is left of the gradient cannot matter beside `target`, even
// along a direction whose curvature is only `weakest` times the preconditioner's.
// Gives up past `hopeless`.
inline Decrement newton_decrement(Curvature& curvature, const Preconditioner& preconditioner,
                                  const Vector& gradient, double target, double hopeless,
                                  double weakest, Index max_products) {
  bool is_cut_short = false;
  const auto done = [&](const ConjugateGradientState& state) {
    is_cut_short = state.iterations >= max_products || 2 * state.decrease > hopeless;
    return is_cut_short || state.residual_size <= weakest * std::max(0.5 * target, state.decrease);
  };
  auto state = conjugate_gradient(
      gradient, [&](const Vector& v, Vector& out) { curvature.multiply(v, out); },
      [&](const Vector& v, Vector& out) { preconditioner.apply(v, out); }, done);
  const double unseen = 0.5 * state.residual_size / weakest;
  const double trend = state.iterations * state.last_decrease + state.residual_size;
  return {2 * state.decrease + (is_cut_short ? std::min(unseen, trend) : unseen),
          std::move(state.step)};
}

}  // namespace sgfast
