// Minimises (x, -1)' S (x, -1) / 2 + l2 . x^2 / 2 + l1 . |x|, where S holds the mean products among
// the columns [X, y]. That is penalised least squares, at no further cost in the number of rows.
//
// Each solve starts where the last one ended, and keeps its factor while the support is the same.
#pragma once

#include "solvers/lasso_subproblem.hpp"

namespace sgfast {

class GramLasso {
 public:
  // `sizes` sets the rounding error of each feature's products.
  GramLasso(Matrix products, const Vector& sizes) : products_(std::move(products)) {
    const Index features = sizes.size();
    x.setZero(features);
    model_ = gram_model({products_.topLeftCorner(features, features), sizes,
                         std::make_shared<CentredFactor>(), 4 * kEpsilon},
                        x);
  }

  // Returns the number of rounds that it took for `gap` to fall to `tolerance` times `value`.
  Index solve(const Vector& l2, const Vector& l1, double tolerance) {
    constexpr Index kMostRounds = 30;
    constexpr Index kMostFaceSolves = 10;
    const Index features = x.size();
    Vector terms(features + 1);
    for (Index round = 1;; ++round) {
      terms << x, -1;
      const Vector image = products_ * terms;
      value = 0.5 * (terms.dot(image) + l2.dot(x.cwiseAbs2())) + l1.dot(x.cwiseAbs());
      LassoSubproblem subproblem(*model_, image.head(features) + l2.cwiseProduct(x), x, l2, l1);
      subproblem.solve(tolerance * value, 1e-3, kMostFaceSolves);
      gap = subproblem.decrease + subproblem.remaining;
      const bool is_done = gap <= tolerance * value || round == kMostRounds;
      x += subproblem.step();
      value -= subproblem.decrease;
      if (is_done) return round;
    }
  }

  Vector x;
  double value = 0;
  double gap = kInfinity;

 private:
  Matrix products_;
  std::unique_ptr<QuadraticModel> model_;
};

}  // namespace sgfast
