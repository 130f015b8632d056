#include "problems/jacobian.hpp"

#include <array>

#include "base/random.hpp"

namespace sgfast {
namespace {

constexpr double kVague = 0.05;  // The error of a column that gives no more than a direction.

// Such a step survives the rounding of its parameter, even to single precision.
double power_of_two(double step) { return std::ldexp(1.0, std::ilogb(step)); }

// The error that central differences should reach on a function of this relative precision.
double attainable_error(double precision) { return 30 * square(std::cbrt(precision)); }

}  // namespace

Jacobian::Jacobian(Residuals& residuals)
    : norms(Vector::Zero(residuals.lower.size())),
      errors(norms),
      steps(norms),
      residuals_(residuals),
      least_sizes_(norms),
      most_sizes_(Vector::Constant(norms.size(), kInfinity)),
      has_mattered_(norms.size()) {}

Jacobian Jacobian::accurate(Residuals& residuals, const Fit& fit) {
  Jacobian jacobian(residuals);
  jacobian.is_central = true;
  jacobian.update(fit);
  return jacobian;
}

void Jacobian::update(const Fit& fit) {
  columns.resize(fit.residuals.size(), fit.x.size());
  is_exact = residuals_.differentiate(fit.x, columns);
  if (is_exact) {
    for (Index j = 0; j < norms.size(); ++j) norms[j] = safe_norm(columns.col(j));
    // Differences stand in where a formula breaks down, as that of sqrt(x) does at 0.
    is_exact = norms.allFinite();
  }
  if (!is_exact) return difference(fit);
  norms = (norms.array() < std::numeric_limits<double>::min()).select(0, norms);
  errors.setConstant(16 * kEpsilon);
  if (is_noisy) measured_noise_ = measure_noise(fit);
  assume_noise(fit);
}

void Jacobian::difference(const Fit& fit) {
  columns.resize(fit.residuals.size(), fit.x.size());
  if (first_norm_ == 0) first_norm_ = fit.norm;
  difference_columns(fit);
  if (!is_noisy) return;
  const double assumed = noise;
  measured_noise_ = measure_noise(fit);
  assume_noise(fit);
  if (noise > 16 * assumed || assumed > 16 * noise) difference_columns(fit);
}

bool Jacobian::passes_spot_check(const Fit& fit) {
  const Vector sizes = (fit.x.array() == 0).select(1, fit.x);
  const Vector x =
      residuals_.clip(fit.x + 1e-7 * sizes.cwiseProduct(Random(0).noise(sizes.size())));
  spare_.noalias() = columns * (x - fit.x);
  return (residuals_.at(x) - fit.residuals - spare_).norm() <= 1e-4 * spare_.norm();
}

void Jacobian::difference_columns(const Fit& fit) {
  const bool central = is_central;
  const Index size = norms.size();
  Vector bends = Vector::Zero(size), lost_steps = bends;
  for (Index j = 0; j < size; ++j) {
    if (norms[j] > 0) least_sizes_[j] = std::min(least_sizes_[j], magnitude_ / norms[j]);
    steps[j] = first_step(fit, j, central ? std::cbrt(precision_) : std::sqrt(precision_));
    norms[j] = errors[j] = 0;
    if (central) {
      const Sizes plain = three_points(fit, j, steps[j], columns.col(j));
      if (std::isfinite(plain.change)) norms[j] = plain.change / steps[j];
      bends[j] = plain.bend;
    } else {
      double step = residuals_.allows(j, fit.x[j] + steps[j]) ? steps[j] : -steps[j];
      const double norm = secant(fit, j, step, columns.col(j));
      if (norm > 0) norms[j] = norm;
      if (norm == 0) lost_steps[j] = steps[j];
    }
  }

  // Only all the columns together say how large the rounding errors are.
  assume_noise(fit);
  for (Index j = 0; j < size; ++j) {
    const double change = norms[j] * steps[j];
    if (central ? is_sound({change, bends[j]})
                : change > 1e5 * noise && change < 1e-4 * first_norm_) {
      errors[j] = noise / change + (central ? square(bends[j] / change) : std::sqrt(precision_));
    } else if (steps[j] > 0) {
      search_step(fit, j);
      // Double precision would have shown that step, so the function is coarser.
      if (errors[j] < kVague && norms[j] * lost_steps[j] > 100 * noise) {
        is_noisy = is_central = true;
        return difference_columns(fit);
      }
    }
    if (norms[j] > 0) {
      has_mattered_[j] = true;
    } else {
      columns.col(j).setZero();
    }
  }
  assume_noise(fit);
}

double Jacobian::first_step(const Fit& fit, Index j, double fraction) const {
  const double size = std::clamp(std::abs(fit.x[j]), least_sizes_[j], most_sizes_[j]);
  const double width = residuals_.upper[j] - residuals_.lower[j];
  const double step = std::min(fraction * (size > 1e-290 ? size : 1), width / 4);
  return step > 0 ? power_of_two(step) : 0;
}

// Returns the norm of the slope, or NaN if there is none. Rounds `step` to the one that was taken.
double Jacobian::secant(const Fit& fit, Index j, double& step, Eigen::Ref<Vector> slope) {
  Vector x = fit.x;
  x[j] += step;
  step = x[j] - fit.x[j];
  if (step == 0 || !std::isfinite(step) || !residuals_.allows(j, x[j])) return NAN;
  const Residuals::View moved = residuals_.at(x);
  const double norm =
      safe_norm(slope, sum_over_blocks(slope.size(), [&](Index begin, Index count) {
                  return (slope.segment(begin, count) =
                              (moved - fit.residuals).segment(begin, count) * (1 / step))
                      .squaredNorm();
                }));
  return std::isfinite(norm) ? norm : NAN;
}

// Central if possible; beside a bound or a NaN, both points lie on the other side.
Jacobian::Sizes Jacobian::three_points(const Fit& fit, Index j, double step,
                                       Eigen::Ref<Vector> slope) {
  spare_.resize(slope.size());
  double near = step, far = -step;
  if (std::isnan(secant(fit, j, near, slope))) {
    near = -step, far = -2 * step;
    if (std::isnan(secant(fit, j, near, slope)) || std::isnan(secant(fit, j, far, spare_)))
      return {};
  } else if (std::isnan(secant(fit, j, far, spare_))) {
    far = 2 * step;
    if (std::isnan(secant(fit, j, far, spare_))) return {};
  }
  if (near == far) return {};
  const double squares = sum_over_blocks(slope.size(), [&](Index begin, Index count) {
    spare_.segment(begin, count) -= slope.segment(begin, count);
    return (slope.segment(begin, count) += near / (near - far) * spare_.segment(begin, count))
        .squaredNorm();
  });
  return {step * safe_norm(slope, squares), step * safe_norm(spare_)};
}

Jacobian::Stencil Jacobian::stencil(const Fit& fit, Index j, double step) {
  Vector slope(fit.residuals.size());
  const Sizes sizes = three_points(fit, j, step, slope);
  return {sizes, step, std::move(slope)};
}

// Curvature and unsuspected noise both show in the bend.
bool Jacobian::is_sound(Sizes sizes) const {
  const auto [change, bend] = sizes;
  const double goal = is_central ? attainable_error(precision_) : 1e-6;
  return change * goal > noise && bend <= change * std::min(32 * std::cbrt(precision_), 0.01);
}

void Jacobian::search_step(const Fit& fit, Index j) {
  constexpr double kLeap = 256;
  constexpr int kMostLeaps = 25;
  // A parameter that has never had an effect may merely be in very small units.
  const double reach = std::max(std::abs(fit.x[j]), 1.0) * (has_mattered_[j] ? 0.25 : 1);
  const double far_reach = is_central && !has_mattered_[j] ? 1e60 * reach : reach;
  const double wanted = 8 * noise / attainable_error(precision_);

  Stencil current = stencil(fit, j, first_step(fit, j, std::cbrt(precision_)));
  // Far too long a step leaves the domain, or sees more bend than slope.
  for (int tries = 0; tries < kMostLeaps && !(current.bend <= current.change / 4); ++tries) {
    if (current.bend < 1e6 * noise) break;
    Stencil next = stencil(fit, j, current.step / kLeap);
    if (!std::isnan(current.bend) && !(next.change + next.bend > 1e4 * noise)) break;
    current = std::move(next);
  }
  // Too short a one sees little but noise.
  while (current.change + current.bend <= wanted / 2 && !is_sound(current)) {
    const bool is_straight = current.change > 100 * (current.bend + noise);
    if (!is_straight && current.bend > 100 * noise) break;
    const double growth = is_straight ? wanted / current.change : kLeap;
    const double limit = current.change > 0 ? kInfinity : far_reach;
    const double step = power_of_two(std::min(growth * current.step, limit));
    if (step <= current.step) break;
    Stencil next = stencil(fit, j, step);
    if (!std::isfinite(next.change)) break;
    current = std::move(next);
  }

  norms[j] = steps[j] = 0;
  if (is_sound(current)) {
    keep(j, current, noise / current.change + square(current.bend / current.change));
  } else if (current.change + current.bend > noise) {
    compare_steps(fit, j, current, std::max(reach, 64 * current.step));
  }
  const double size = 1.5 * steps[j] / std::cbrt(precision_);
  const bool is_found = size > 0 && errors[j] < kVague;
  least_sizes_[j] = is_found && size > std::abs(fit.x[j]) ? size : 0;
  most_sizes_[j] = is_found && size < std::abs(fit.x[j]) ? size : kInfinity;
}

// Keeps the step whose slope agrees best with that of a step four times as long.
void Jacobian::compare_steps(const Fit& fit, Index j, const Stencil& start, double reach) {
  constexpr int kRungs = 24;
  double best = kVague;
  for (const double factor : {0.25, 4.0}) {
    Stencil previous = start;
    for (int rung = 0; rung < kRungs && best > attainable_error(precision_); ++rung) {
      if (previous.step * factor > reach) break;
      Stencil next = stencil(fit, j, previous.step * factor);
      if (!(next.change + next.bend > 0)) break;
      const Stencil& shorter = factor < 1 ? next : previous;
      spare_ = next.slope - previous.slope;
      // A small bend shows that the noise lies in residuals that this parameter leaves alone.
      const double felt_noise = shorter.bend > 0 ? std::min(noise, shorter.bend) : noise;
      const double error = (shorter.step * safe_norm(spare_) + felt_noise) / shorter.change;
      if (error < best) {
        keep(j, shorter, best = error);
      } else if (best < kVague && !(error < 2 * best)) {
        break;
      }
      previous = std::move(next);
    }
  }
  // There is no derivative at a kink, but a short secant still shows the way.
  const bool is_short = start.step <= first_step(fit, j, std::cbrt(precision_));
  if (best == kVague && is_short && start.change > 1e3 * noise) keep(j, start, kVague);
}

void Jacobian::keep(Index j, const Stencil& stencil, double error) {
  columns.col(j) = stencil.slope;
  norms[j] = stencil.change / stencil.step;
  steps[j] = stencil.step;
  errors[j] = error;
}

void Jacobian::assume_noise(const Fit& fit) {
  constexpr double kUnderflow = 1e-156;  // Of squares.
  magnitude_ = fit.norm + (errors.array() < kVague).select(norms, 0).dot(fit.x.cwiseAbs());
  noise = std::max({kEpsilon * magnitude_, measured_noise_, kUnderflow});
  precision_ = measured_noise_ > 0 ? std::min(noise / magnitude_, 1e-6) : kEpsilon;
}

// After Moré and Wild: over a short stretch, a fourth difference holds nothing but noise. The
// points are unevenly spaced so as not to fall in step with the rounding, and they leave out x
// itself, where a run that has stalled may sit on a jump.
double Jacobian::measure_noise(const Fit& fit) {
  constexpr std::array kPlaces{0.113, 0.271, 0.397, 0.563, 0.709, 0.827, 0.991};
  constexpr int kPoints = 5;
  Vector direction = (norms.array() > 0 && errors.array() < kVague).select(steps, 0);
  for (Index j = 0; j < direction.size(); ++j) {
    // An amplitude's step may dwarf it, and would magnify the rounding of the other parameters.
    if (direction[j] > 0)
      direction[j] = std::min(direction[j], std::max(std::abs(fit.x[j]), first_norm_ / norms[j]));
    if (!residuals_.allows(j, fit.x[j] + direction[j])) direction[j] *= -1;
  }
  Matrix changes(fit.residuals.size(), kPlaces.size());
  for (Index k = 0; k < changes.cols(); ++k) {
    changes.col(k) = residuals_.at(residuals_.clip(fit.x + kPlaces[k] * direction)) - fit.residuals;
  }
  double largest = 0;
  for (Index first = 0; first + kPoints <= changes.cols(); ++first) {
    Vector weights = Vector::Ones(kPoints);
    for (int k = 0; k < kPoints; ++k) {
      for (int other = 0; other < kPoints; ++other) {
        if (other != k) weights[k] /= kPlaces[first + k] - kPlaces[first + other];
      }
    }
    weights.normalize();
    spare_.noalias() = changes.middleCols(first, kPoints) * weights;
    largest = std::max(largest, spare_.norm());
  }
  return std::isfinite(largest) ? largest : 0;
}

}  // namespace sgfast
