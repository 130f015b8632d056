// A nonlinear least-squares problem: minimise |r(x)|^2 / 2 over lower <= x <= upper.
#pragma once

#include <cmath>

#include "base/parallel.hpp"

namespace sgfast {

// The Euclidean norm, even where the squares are out of range.
inline double safe_norm(const Eigen::Ref<const Vector>& v, double sum_of_squares) {
  return sum_of_squares < 1e-280 || sum_of_squares > 1e280 ? v.blueNorm()
                                                           : std::sqrt(sum_of_squares);
}
inline double safe_norm(const Eigen::Ref<const Vector>& v) { return safe_norm(v, v.squaredNorm()); }

// Adds up term(begin, count) over blocks of rows. A block stays in the cache, so several loops over
// it cost one pass over memory.
template <class Term>
double sum_over_blocks(Index rows, const Term& term) {
  constexpr Index kBlock = 2048;
  if (rows <= kBlock) return term(0, rows);
  Vector sums = Vector::Zero(threads_for(0.25 * rows));
  const int tasks = static_cast<int>(sums.size());
  parallel(tasks, [&](int task) {
    const Range range = share(rows, task, tasks);
    for (Index begin = range.begin; begin < range.end; begin += kBlock) {
      sums[task] += term(begin, std::min(kBlock, range.end - begin));
    }
  });
  return sums.sum();
}

// A point and its residuals.
struct Fit {
  Vector x;
  Vector residuals;
  double norm = 0;  // Not finite where the residuals, or their squares, are not.

  double value() const { return square(norm) / 2; }
};

class Residuals {
 public:
  using View = Eigen::Map<const Vector>;

  Residuals(Vector lower, Vector upper) : lower(std::move(lower)), upper(std::move(upper)) {}
  virtual ~Residuals() = default;

  // Never called outside the bounds. The view lasts until the next call.
  virtual View at(const Vector& x) = 0;
  // Returns false if the problem does not know its own Jacobian.
  virtual bool differentiate(const Vector& x, Matrix& jacobian) = 0;

  void evaluate(const Vector& x, Fit& fit) {
    fit.x = x;
    const View values = at(x);
    fit.residuals.resize(values.size());
    fit.norm = std::sqrt(sum_over_blocks(values.size(), [&](Index begin, Index count) {
      return (fit.residuals.segment(begin, count) = values.segment(begin, count)).squaredNorm();
    }));
  }

  bool allows(Index j, double value) const { return lower[j] <= value && value <= upper[j]; }
  Vector clip(const Vector& x) const { return x.cwiseMax(lower).cwiseMin(upper); }

  const Vector lower;
  const Vector upper;
};

}  // namespace sgfast
