// What a secant model takes the loss's Hessian G to be, before any step has shown otherwise. It is
// among all the features and outputs, and remembers a step p as a QuadraticModel does.
#pragma once

#include "problems/linear_curvature.hpp"

namespace sgfast {

class HessianGuess {
 public:
  virtual ~HessianGuess() = default;

  virtual void reset() = 0;
  virtual double product(Index j) const = 0;
  virtual void move(Index j, double amount) = 0;

  virtual Vector times(const Vector& v) const = 0;

  Vector shift;  // Of the features.
  Vector diagonal;
};

// For sparse data: columns overlap only through their means.
std::unique_ptr<HessianGuess> independent_columns(LinearObjective& objective,
                                                  const LinearCurvature& curvature, double damping);

// For softmax on dense data: columns overlap in the same way for every pair of classes.
std::unique_ptr<HessianGuess> shared_overlaps(LinearObjective& objective,
                                              const LinearCurvature& curvature, double damping);

}  // namespace sgfast
