// Minimises (x, -1)' S (x, -1) / 2 + l2 . x^2 / 2 + l1 . |x|, where S holds the mean products among
// the columns [X, y]. That is penalised least squares, at no further cost in the number of rows.
//
// Each solve starts where the last one ended, and mends its factor as the support changes.
#pragma once

#include "solvers/lasso_subproblem.hpp"

namespace sgfast {

class GramLasso {
 public:
  // `sizes` sets the rounding error of each feature's products.
  GramLasso(Matrix products, const Vector& sizes) : products_(std::move(products)) {
    const Index features = sizes.size();
    x_.setZero(features);
    model_ = gram_model({products_.topLeftCorner(features, features), sizes,
                         std::make_shared<CentredFactor>(), 4 * kEpsilon},
                        x_);
  }

  // A row for each strength, which multiplies l2 and l1.
  struct Path {
    RowMatrix x;
    Vector values;
    Vector gaps;
    Eigen::VectorXi rounds;
  };
  // Once a solve falls short of `tolerance`, the later gaps are left infinite.
  Path path(const Vector& strengths, const Vector& l2, const Vector& l1, double tolerance) {
    const Index count = strengths.size();
    Path path{RowMatrix::Zero(count, x_.size()), Vector::Zero(count),
              Vector::Constant(count, kInfinity), Eigen::VectorXi::Zero(count)};
    for (Index k = 0; k < count && (k == 0 || gap_ <= tolerance * value_); ++k) {
      path.rounds[k] = solve(strengths[k] * l2, strengths[k] * l1, tolerance);
      path.x.row(k) = x_;
      path.values[k] = value_;
      path.gaps[k] = gap_;
    }
    return path;
  }

 private:
  // Returns the number of rounds that it took for the gap to fall to `tolerance` times the value.
  Index solve(const Vector& l2, const Vector& l1, double tolerance) {
    constexpr Index kMostRounds = 30;
    constexpr Index kMostFaceSolves = 10;
    const Index features = x_.size();
    Vector terms(features + 1);
    for (Index round = 1;; ++round) {
      terms << x_, -1;
      const Vector image = products_ * terms;
      value_ = 0.5 * (terms.dot(image) + l2.dot(x_.cwiseAbs2())) + l1.dot(x_.cwiseAbs());
      LassoSubproblem subproblem(*model_, image.head(features) + l2.cwiseProduct(x_), x_, l2, l1);
      subproblem.solve(tolerance * value_, 1e-3, kMostFaceSolves);
      gap_ = subproblem.decrease + subproblem.remaining;
      const bool is_done = gap_ <= tolerance * value_ || round == kMostRounds;
      x_ += subproblem.step();
      value_ -= subproblem.decrease;
      if (is_done) return round;
    }
  }

  Vector x_;
  double value_ = 0;
  double gap_ = kInfinity;
  Matrix products_;
  std::unique_ptr<QuadraticModel> model_;
};

}  // namespace sgfast
