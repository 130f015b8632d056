// Preconditioned conjugate gradients for the quadratic model g . p + p' H p / 2.
#pragma once

#include <utility>

#include "base/types.hpp"

namespace sgfast {

struct ConjugateGradientState {
  Vector step;          // p
  Vector residual;      // g + H p
  double decrease = 0;  // Of the model.
  double last_decrease = 0;
  double residual_size = 0;  // r' inverse(M) r
  Index iterations = 0;
};

// multiply(v, result) applies H and precondition(v, result) applies inverse(M). Iterates until
// done(state), or until a direction has no positive curvature;
// if the first has none, it is the step.
template <class Multiply, class Precondition, class Done>
ConjugateGradientState conjugate_gradient(const Vector& gradient, Multiply multiply,
                                          const Precondition& precondition, Done done) {
  ConjugateGradientState state{Vector::Zero(gradient.size()), gradient};
  Vector scaled;
  Vector product;
  precondition(state.residual, scaled);
  state.residual_size = state.residual.dot(scaled);
  Vector direction = -scaled;
  while (state.residual_size > 0) {
    multiply(direction, product);
    const double curvature = direction.dot(product);
    if (!(curvature > kEpsilon * state.residual_size)) {
      if (state.iterations == 0) state.step = direction;
      break;
    }
    const double length = state.residual_size / curvature;
    state.step += length * direction;
    state.residual += length * product;
    state.last_decrease = 0.5 * length * state.residual_size;
    state.decrease += state.last_decrease;
    ++state.iterations;

    precondition(state.residual, scaled);
    const double previous = std::exchange(state.residual_size, state.residual.dot(scaled));
    if (done(state)) break;
    direction = (state.residual_size / previous) * direction - scaled;
  }
  return state;
}

}  // namespace sgfast
