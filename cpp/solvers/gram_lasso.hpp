// Minimises x' P x / 2 - c . x + s / 2 + l2 . x^2 / 2 + l1 . |x|, where P, c and s are the mean
// products X' X, X' y and y' y. That is penalised least squares, at no further cost in the rows.
#pragma once

#include "base/parallel.hpp"
#include "solvers/lasso_subproblem.hpp"

namespace sgfast {

struct GramLasso {
  Eigen::Ref<const Matrix> products;
  const Vector& sizes;     // Set the rounding error of each feature's products.
  const RowMatrix& cross;  // A row for each target.
  const Vector& squares;
  const Vector& unit_l2;
  const Vector& unit_l1;
  bool is_positive;
};

// A row for each strength, which multiplies l2 and l1.
struct LassoFits {
  RowMatrix x;
  Vector values;
  Vector gaps;
  Eigen::VectorXi rounds;
};

// With a target for each strength, the fits are independent. With one target they are a path: each
// starts where the last one ended, and mends its factor as the support changes. Once a gap on a
// path stays above `tolerance` times its value, the later ones are left infinite.
inline LassoFits solve_each(const GramLasso& lasso, const Vector& x0, const Vector& strengths,
                            double tolerance) {
  constexpr int kMostRounds = 30;
  constexpr Index kMostFaceSolves = 10;
  const Index features = lasso.sizes.size();
  const Index count = strengths.size();
  const bool is_path = lasso.cross.rows() == 1;
  LassoFits fits{RowMatrix::Zero(count, features), Vector::Zero(count),
                 Vector::Constant(count, kInfinity), Eigen::VectorXi::Zero(count)};
  const double work = is_path ? 0 : count * (square(features) + 1000);
  parallel_ranges(count, work, [&](Range mine) {
    const auto model = gram_model({lasso.products, lasso.sizes, Vector::Zero(features),
                                   std::make_shared<CentredFactor>(), 4 * kEpsilon});
    // Through the model's copy of P, which is in cache, less what the model adds to its diagonal.
    const auto times = [&](const Vector& x) {
      Indices support;
      for (Index j = 0; j < features; ++j) {
        if (x[j] != 0) support.push_back(j);
      }
      model->reset();
      model->move_all(support, x(support));
      Vector image = (lasso.products.diagonal() - model->diagonal).cwiseProduct(x);
      for (Index j = 0; j < features; ++j) image[j] += model->product(j);
      return image;
    };
    Vector x = x0;
    for (Index k = mine.begin; k < mine.end; ++k) {
      checkpoint();
      if (!is_path) x = x0;
      const Index target = is_path ? 0 : k;
      const Vector cross = lasso.cross.row(target);
      const Vector l2 = strengths[k] * lasso.unit_l2;
      const Vector l1 = strengths[k] * lasso.unit_l1;
      for (bool is_done = false; !is_done;) {
        const Vector slopes = times(x) - cross + l2.cwiseProduct(x);
        const double value =
            0.5 * (x.dot(slopes - cross) + lasso.squares[target]) + l1.dot(x.cwiseAbs());
        LassoSubproblem subproblem(*model, slopes, x, l2, l1, lasso.is_positive ? features : 0);
        const bool is_new_on_path = is_path && fits.rounds[k] == 0;
        if (!(is_new_on_path && subproblem.pivot(tolerance * value, kMostFaceSolves)))
          subproblem.solve(tolerance * value, 1e-3, kMostFaceSolves);
        x += subproblem.step();
        fits.values[k] = value - subproblem.decrease;
        fits.gaps[k] = subproblem.decrease + subproblem.remaining;
        is_done = ++fits.rounds[k] == kMostRounds || fits.gaps[k] <= tolerance * value;
      }
      fits.x.row(k) = x;
      if (is_path && !(fits.gaps[k] <= tolerance * fits.values[k])) break;
    }
  });
  return fits;
}

}  // namespace sgfast
