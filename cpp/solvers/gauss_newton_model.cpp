#include "solvers/gauss_newton_model.hpp"

#include <Eigen/QR>

#include "base/parallel.hpp"

namespace sgfast {
namespace {

Matrix triangle_of(const Matrix& tall) {
  checkpoint();
  const Eigen::HouseholderQR<Matrix> qr(tall);
  return qr.matrixQR().topRows(tall.cols()).triangularView<Eigen::Upper>();
}

// The triangular factor of [columns / norms, residuals], from panels that stay in the cache.
Matrix reduce_rows(const Matrix& columns, const Vector& norms, const Vector& residuals) {
  const Index rows = residuals.size(), size = norms.size(), width = size + 1;
  const Index panel_rows = std::max<Index>(8192 / width, 4 * width);
  const int tasks = rows < 4 * panel_rows ? 1 : threads_for(0.25 * rows * width * width);
  Matrix triangles(tasks * width, width);
  parallel(tasks, [&](int task) {
    const Range range = share(rows, task, tasks);
    Matrix upper = Matrix::Zero(width, width), panel;
    for (Index begin = range.begin; begin < range.end; begin += panel_rows) {
      const Index count = std::min(panel_rows, range.end - begin);
      panel.resize(width + count, width);
      panel.topRows(width) = upper;
      for (Index j = 0; j < size; ++j) {
        panel.col(j).tail(count) = columns.col(j).segment(begin, count) * (1 / norms[j]);
      }
      panel.col(size).tail(count) = residuals.segment(begin, count);
      upper = triangle_of(panel);
    }
    triangles.middleRows(task * width, width) = upper;
  });
  return tasks == 1 ? triangles : triangle_of(triangles);
}

// The two halves of x <- inverse(U' U) x.
void divide_by_transpose(const Matrix& upper, Vector& x) {
  upper.transpose().triangularView<Eigen::Lower>().solveInPlace(x);
}
void divide_by(const Matrix& upper, Vector& x) {
  upper.triangularView<Eigen::Upper>().solveInPlace(x);
}

}  // namespace

GaussNewtonModel::GaussNewtonModel(const Residuals& residuals, const Fit& fit,
                                   const Jacobian& jacobian)
    : residuals_(residuals),
      fit_(fit),
      jacobian_(jacobian),
      norms_((jacobian.norms.array() > 0).select(jacobian.norms, 1)) {
  const Index size = norms_.size();
  const Matrix triangle = reduce_rows(jacobian.columns, norms_, fit.residuals);
  upper_ = triangle.topLeftCorner(size, size);
  target_ = triangle.col(size).head(size);
  gradient_.noalias() = upper_.transpose() * target_;
  for (Index j = 0; j < size; ++j) {
    const bool is_held = (fit.x[j] == residuals.lower[j] && gradient_[j] > 0) ||
                         (fit.x[j] == residuals.upper[j] && gradient_[j] < 0) ||
                         residuals.lower[j] == residuals.upper[j];
    if (!is_held) (jacobian.norms[j] > 0 ? free : idle).push_back(j);
  }
  const Vector u = solve_undamped(free, target_, dependent);
  undamped = u.cwiseQuotient(norms_);
  decrement = (upper_ * u).norm();
}

// Columns are measured in their own errors, so that a small pivot is one that may well be 0.
Vector GaussNewtonModel::solve_undamped(const Indices& moving, const Vector& target,
                                        Indices& left_out) const {
  constexpr double kLeastPivot = 4;
  Vector u = Vector::Zero(norms_.size());
  if (moving.empty()) return u;
  const Index count = std::ssize(moving);
  const Vector trust = jacobian_.errors(moving).cwiseInverse();
  const Matrix columns = upper_(Eigen::all, moving) * trust.asDiagonal();
  const Eigen::ColPivHouseholderQR<Matrix> qr(columns);
  Index rank = 0;
  while (rank < count && std::abs(qr.matrixQR()(rank, rank)) > kLeastPivot) ++rank;

  Vector solution = -target;
  double workspace = 0;
  for (Index k = 0, rows = solution.size(); k < rank; ++k, --rows) {
    solution.tail(rows).applyHouseholderOnTheLeft(qr.matrixQR().col(k).tail(rows - 1),
                                                  qr.hCoeffs()[k], &workspace);
  }
  solution.conservativeResize(rank);
  divide_by(qr.matrixQR().topLeftCorner(rank, rank), solution);
  for (Index k = 0; k < count; ++k) {
    const Index column = qr.colsPermutation().indices()[k];
    if (k < rank) {
      u[moving[column]] = solution[k] * trust[column];
    } else {
      left_out.push_back(moving[column]);
    }
  }
  return u;
}

// Minimises |target + R u|^2 + damping |weights * u|^2 over the entries that are `moving`.
Vector GaussNewtonModel::solve_damped(const Indices& moving, const Vector& target) {
  moving_ = moving;
  if (Indices left_out; damping_ == 0) return solve_undamped(moving, target, left_out);
  const Index count = std::ssize(moving), size = norms_.size();
  Matrix stacked = Matrix::Zero(count + 1 + size, count + 1);
  stacked.diagonal().head(count) = std::sqrt(damping_) * weights_(moving);
  stacked.bottomRows(size) << upper_(Eigen::all, moving), target;
  const Matrix triangle = triangle_of(stacked);
  damped_upper_ = triangle.topLeftCorner(count, count);
  Vector solution = -triangle.col(count).head(count);
  divide_by(damped_upper_, solution);
  Vector u = Vector::Zero(size);
  u(moving) = solution;
  return u;
}

// Moré's safeguarded Newton iteration on 1 / length(damping) = 1 / radius.
Vector GaussNewtonModel::fit_radius(double radius) {
  Vector u = undamped.cwiseProduct(norms_);
  double length = safe_norm(weights_.cwiseProduct(u));
  if (length <= 1.1 * radius) {
    damping_ = 0;
    moving_ = free;
    return u;
  }
  double low = 0, high = safe_norm(gradient_(free).cwiseQuotient(weights_(free))) / radius;
  double next = damping_;
  for (int iteration = 0; iteration < 40; ++iteration) {
    damping_ = low < next && next < high ? next : std::max(1e-3 * high, std::sqrt(low * high));
    u = solve_damped(free, target_);
    length = safe_norm(weights_.cwiseProduct(u));
    const bool gains_all = length < radius && fall(u) > (0.5 - 1e-9) * square(decrement);
    if (std::abs(length - radius) <= 0.1 * radius || gains_all) break;
    (length > radius ? low : high) = damping_;
    Vector slope = weights_(free).cwiseProduct(weights_(free).cwiseProduct(u(free)) / length);
    divide_by_transpose(damped_upper_, slope);
    next = damping_ + (length - radius) / radius / slope.squaredNorm();
  }
  return u;
}

// Goes towards u until bounds intervene, holds those parameters there, and solves for the rest.
// Returns the point reached. The model falls with every round.
Vector GaussNewtonModel::respect_bounds(Vector u) {
  Vector x = fit_.x;
  while (true) {
    const Vector goal = fit_.x + u.cwiseQuotient(norms_);
    Vector clipped = x;
    clipped(moving_) = residuals_.clip(goal)(moving_);
    Index first = -1;
    double fraction = kInfinity;
    for (const Index j : moving_) {
      if (clipped[j] == goal[j]) continue;
      const double part = (clipped[j] - x[j]) / (goal[j] - x[j]);
      if (part < fraction) fraction = part, first = j;
    }
    if (first < 0) return clipped;

    for (const Index j : moving_) x[j] += fraction * (goal[j] - x[j]);
    x[first] = clipped[first];
    x = residuals_.clip(x);
    // Clipping settles many bounds in one round, but is not always downhill.
    if (step_to(clipped).predicted > step_to(x).predicted) x = clipped;
    Indices rest = moving_;
    std::erase_if(rest, [&](Index j) { return clipped[j] != goal[j] && x[j] == clipped[j]; });
    Vector held = (x - fit_.x).cwiseProduct(norms_);
    for (const Index j : rest) held[j] = 0;
    u = held + solve_damped(rest, target_ + upper_ * held);
  }
}

GaussNewtonModel::Step GaussNewtonModel::step(const Vector& scales, double radius) {
  weights_ = scales.cwiseQuotient(norms_).cwiseMin(1e100);
  return step_to(respect_bounds(fit_radius(radius)));
}

// The miss is about half the second derivative along the step, so this is the geodesic acceleration
// of Transtrum and Sethna, from a point that was evaluated anyway.
GaussNewtonModel::Step GaussNewtonModel::corrected(const Step& step, const Fit& trial) const {
  const Vector u = (step.x - fit_.x).cwiseProduct(norms_);
  Vector miss = Vector::Zero(u.size());  // J' (trial - r - J s)
  const Vector explained = upper_.transpose() * (upper_ * u);
  for (const Index j : moving_) {
    const double seen = sum_over_blocks(fit_.residuals.size(), [&](Index begin, Index count) {
      return jacobian_.columns.col(j)
          .segment(begin, count)
          .dot((trial.residuals - fit_.residuals).segment(begin, count));
    });
    miss[j] = seen / norms_[j] - explained[j];
  }
  Vector correction = -miss(moving_);
  const Matrix factor = damping_ > 0 ? damped_upper_ : triangle_of(upper_(Eigen::all, moving_));
  divide_by_transpose(factor, correction);
  divide_by(factor, correction);
  Vector x = trial.x;
  x(moving_) += correction.cwiseQuotient(norms_(moving_));
  return {residuals_.clip(x), safe_norm(weights_(moving_).cwiseProduct(correction)), 0};
}

double GaussNewtonModel::fall(const Vector& u) const {
  const Vector change = upper_ * u;
  return -change.dot(target_ + 0.5 * change);
}

GaussNewtonModel::Step GaussNewtonModel::step_to(const Vector& x) const {
  const Vector u = (x - fit_.x).cwiseProduct(norms_);
  return {x, safe_norm(weights_.cwiseProduct(u)), fall(u)};
}

Matrix GaussNewtonModel::spread(const Residuals& residuals, const Fit& fit,
                                const Jacobian& jacobian, Indices& undetermined) {
  const GaussNewtonModel model(residuals, fit, jacobian);
  const Index size = fit.x.size();
  Indices varying;
  for (Index j = 0; j < size; ++j) {
    if (residuals.lower[j] == residuals.upper[j]) continue;
    (jacobian.norms[j] > 0 ? varying : undetermined).push_back(j);
  }
  model.solve_undamped(varying, model.target_, undetermined);
  if (!undetermined.empty()) return {};

  const Matrix factor = triangle_of(model.upper_(Eigen::all, varying));
  const Vector spreads = fit.norm * model.norms_(varying).cwiseInverse();
  Matrix inverse = Matrix::Zero(size, size);
  for (Index k = 0; k < factor.cols(); ++k) {
    Vector column = Vector::Unit(factor.cols(), k) * spreads[k];
    divide_by_transpose(factor, column);
    divide_by(factor, column);
    for (Index i = 0; i < column.size(); ++i)
      inverse(varying[i], varying[k]) = column[i] * spreads[i];
  }
  return inverse;
}

}  // namespace sgfast
