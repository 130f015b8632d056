// Minimises (x, -1)' S (x, -1) / 2 + l2 . x^2 / 2 + l1 . |x|, where S holds the mean products among
// the columns [X, y]. That is penalised least squares, at no further cost in the number of rows.
//
// Each solve starts where the last one ended, and mends its factor as the support changes.
#pragma once

#include "solvers/lasso_subproblem.hpp"

namespace sgfast {

// A row for each strength, which multiplies l2 and l1.
struct LassoPath {
  RowMatrix x;
  Vector values;
  Vector gaps;
  Eigen::VectorXi rounds;
};

// `sizes` sets the rounding error of each feature's products. Once a gap stays above `tolerance`
// times its value, the later ones are left infinite.
inline LassoPath gram_lasso_path(const Matrix& products, const Vector& sizes,
                                 const Vector& strengths, const Vector& unit_l2,
                                 const Vector& unit_l1, double tolerance, bool is_positive) {
  constexpr int kMostRounds = 30;
  constexpr Index kMostFaceSolves = 10;
  const Index features = sizes.size();
  const Index count = strengths.size();
  LassoPath path{RowMatrix::Zero(count, features), Vector::Zero(count),
                 Vector::Constant(count, kInfinity), Eigen::VectorXi::Zero(count)};
  Vector terms = -Vector::Unit(features + 1, features);
  auto x = terms.head(features);
  const auto model =
      gram_model({products.topLeftCorner(features, features), sizes, Vector::Zero(features),
                  std::make_shared<CentredFactor>(), 4 * kEpsilon});
  for (Index k = 0; k < count; ++k) {
    const Vector l2 = strengths[k] * unit_l2;
    const Vector l1 = strengths[k] * unit_l1;
    for (bool is_done = false; !is_done;) {
      const Vector image = products * terms;
      const double value = 0.5 * (terms.dot(image) + l2.dot(x.cwiseAbs2())) + l1.dot(x.cwiseAbs());
      LassoSubproblem subproblem(*model, image.head(features) + l2.cwiseProduct(x), x, l2, l1,
                                 is_positive ? features : 0);
      subproblem.solve(tolerance * value, 1e-3, kMostFaceSolves);
      x += subproblem.step();
      path.values[k] = value - subproblem.decrease;
      path.gaps[k] = subproblem.decrease + subproblem.remaining;
      is_done = ++path.rounds[k] == kMostRounds || path.gaps[k] <= tolerance * value;
    }
    path.x.row(k) = x;
    if (!(path.gaps[k] <= tolerance * path.values[k])) break;
  }
  return path;
}

}  // namespace sgfast
