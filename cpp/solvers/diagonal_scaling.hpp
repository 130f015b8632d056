// The update rule that AdaGrad, RMSProp and Adam share. In each coordinate,
//   m <- mean_decay m + (1 - mean_decay) g,   s <- square_decay s + (1 - square_decay) g^2,
//   x <- x - a m / (sqrt(s) + epsilon).
// A square_decay of 1 means a plain sum of the squares,
// and Adam divides m and s by their weights so far.
#pragma once

#include "solvers/stochastic_solver.hpp"

namespace sgfast {

struct DiagonalScaling {
  double mean_decay = 0;
  double square_decay = 1;
  bool corrects_bias = false;
  double epsilon = 0;

  // The rule works in the coordinates of a linear model whose features are less their `shift` and
  // times their `unit`. Each column has one unit; without shifts there need be no intercept.
  Vector unit;
  Vector shift;

  // Updates these columns, in which an intercept comes last. Returns false, with nothing changed,
  // if the gradient has blown up.
  template <class Columns>
  bool update(const Columns& columns, const Vector& gradient, double step,
              StochasticState& state) const {
    const Index outputs = gradient.size() / unit.size();
    const Index intercept = shift.size() * outputs;
    const double count = state.updates + 1.0;
    const double mean_weight = corrects_bias ? 1 - std::pow(mean_decay, count) : 1;
    const double root_weight = corrects_bias ? std::sqrt(1 - std::pow(square_decay, count)) : 1;
    const double square_gain = square_decay < 1 ? 1 - square_decay : 1;
    const double stride = step * root_weight / mean_weight;

    double total = 0;
    for (const Index j : columns) {
      for (Index k = 0; k < outputs; ++k) total += std::abs(unit[j] * gradient[j * outputs + k]);
    }
    if (!(total < square(kBlownUp) && step < kBlownUp)) return false;

    for (Index k = 0; k < outputs; ++k) {
      const double level = intercept > 0 ? gradient[intercept + k] : 0;
      double shifted = 0;
      for (const Index j : columns) {
        const Index entry = j * outputs + k;
        const double centre = j < shift.size() ? shift[j] : 0;
        double mean = unit[j] * (gradient[entry] - centre * level);
        double& squares = state.squares[entry];
        squares = square_decay * squares + square_gain * square(mean);
        if (mean_decay > 0)
          mean = state.velocity[entry] = mean + mean_decay * (state.velocity[entry] - mean);
        const double root = std::sqrt(squares) + epsilon * root_weight;
        const double move = root > 0 ? stride * unit[j] * mean / root : 0;
        state.iterate[entry] -= move;
        shifted += centre * move;
      }
      if (intercept > 0) state.iterate[intercept + k] += shifted;
    }
    return true;
  }
};

}  // namespace sgfast
