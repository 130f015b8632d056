#include "solvers/regularised_newton.hpp"

#include <cmath>

namespace sgfast {
namespace {

constexpr double kValueRounding = 1e-13;
constexpr Index kMostBasisEntries = Index{1} << 27;  // A gigabyte.

// Beyond a few dimensions, solving after every product would cost more than the products.
bool is_worth_solving(Index dimension) { return dimension % (1 + dimension / 16) == 0; }

}  // namespace

RegularisedNewton::RegularisedNewton(Objective& objective, const Vector& x0,
                                     Preconditioning preconditioning, bool is_cubic,
                                     double fraction, Index max_products)
    : BatchSolver(objective, x0),
      kind_(preconditioning.kind),
      preconditioner_(std::move(preconditioning.fixed)),
      is_cubic_(is_cubic),
      fraction_(fraction),
      max_products_(std::min(
          {max_products, 2 * x0.size() + 2, std::max<Index>(kMostBasisEntries / x0.size(), 10)})) {}

void RegularisedNewton::advance(Tolerance /*tolerance*/) {
  const auto curvature = objective_.curvature(point_, fraction_);
  refresh_norm(curvature);
  reset_model(point_.gradient, curvature);
  estimate = 0;
  const bool has_moved = (model_.extend() && take_step()) || leave_saddle();
  note_progress(has_moved ? 1 : 0);
}

void RegularisedNewton::refresh_norm(const std::shared_ptr<Curvature>& curvature) {
  constexpr double kAllowedDrift = 0.3;
  // Keeps the region bounded where the loss is flat.
  constexpr double kDamping = 1e-3;
  if (kind_ == Approximation::kNone) return;
  if (anchor_ && idle_iterations_ == 0 && curvature->drift(*anchor_) <= kAllowedDrift) return;
  const auto gradient_size = [&] {
    preconditioner_->apply(point_.gradient, step_);
    return std::sqrt(point_.gradient.dot(step_));
  };
  const double before = gradient_size();
  preconditioner_ = curvature->approximate(kind_, kDamping);
  anchor_ = curvature;
  // The region keeps its reach along the gradient.
  if (const double stretch = before / gradient_size(); std::isnormal(stretch)) {
    radius_ *= is_cubic_ ? stretch * square(stretch) : stretch;
    largest_gradient_ /= stretch;
  }
}

void RegularisedNewton::reset_model(const Vector& gradient,
                                    const std::shared_ptr<Curvature>& curvature) {
  model_.reset(
      gradient, [curvature](const Vector& v, Vector& result) { curvature->multiply(v, result); },
      [this](const Vector& v, Vector& result) { preconditioner_->apply(v, result); });
}

// A rejected step costs one evaluation and no products, since the same model serves again.
bool RegularisedNewton::take_step() {
  constexpr int kMostTrials = 16;
  if (!std::isnormal(radius_)) {
    const double bend = std::abs(model_.first_curvature());
    const double reach = bend > 0 ? 4 * model_.gradient_size() / bend : 1;
    radius_ = is_cubic_ ? 10 * square(reach) / model_.gradient_size() : reach;
  }
  Solution solution = grow_model();
  for (int trial = 0; trial < kMostTrials; ++trial) {
    const double size = solution.y.norm();
    const double penalty = is_cubic_ ? solution.shift * square(size) / 3 : 0;
    const double promised = -solution.slope - 0.5 * solution.bend - penalty;
    if (trial == 0) estimate = promised;
    model_.expand(solution.y, step_);
    next_.x = point_.x + step_;
    if (!(promised > 0) || next_.x == point_.x) break;
    objective_.evaluate(next_);

    // Where values differ by rounding alone, the slopes at both ends still measure the fall.
    const double slope = next_.gradient.dot(step_);
    const double noise = kValueRounding * std::abs(value());
    const double change = value() - next_.value;
    const bool is_rounding = std::abs(change) <= noise && promised <= 10 * noise;
    const double fall = is_rounding ? -0.5 * (solution.slope + slope) : change;
    const double agreement = std::isfinite(fall + slope) ? fall / promised : -1;
    if (agreement < 0.25) {
      shrink_to(size * (agreement > 0 ? 0.5 : std::exp2(-2 - 0.5 * trial * trial)));
    } else if (is_cubic_ && agreement > 0.75) {
      radius_ *= solution.shift * square(size) > 1e-6 * promised ? 5 : 1;
    } else if (agreement > 0.75) {
      radius_ = std::max(radius_, size * (std::abs(agreement - 1) < 0.02 ? 8 : 2));
    }
    if (agreement > 0.01) {
      std::swap(point_, next_);
      return true;
    }
    solution = model_.solve(length());
  }
  radius_ = 0;
  return false;
}

KrylovModel::Length RegularisedNewton::length() const {
  return {.fixed = is_cubic_ ? 0 : radius_, .per_shift = is_cubic_ ? radius_ : 0};
}

// The forcing term tightens as the gradient vanishes, which makes the convergence superlinear. A
// small residual alone would miss the long, gentle slope of a valley,
// so the fall must level off too.
RegularisedNewton::Solution RegularisedNewton::grow_model() {
  largest_gradient_ = std::max(largest_gradient_, model_.gradient_size());
  const double progress = std::sqrt(model_.gradient_size() / largest_gradient_);
  const double forcing = fraction_ < 1 ? 0.3 : std::clamp(progress, 1e-2, 0.3);
  double earlier_slope = 0;
  do {
    if (!is_worth_solving(model_.dimension())) continue;
    Solution solution = model_.solve(length());
    const double gain = 1 - std::exchange(earlier_slope, solution.slope) / solution.slope;
    if (solution.residual <= forcing * (std::abs(gain) <= forcing ? 1 : 1e-4)) return solution;
  } while (model_.dimension() < max_products_ && model_.extend());
  return model_.solve(length());
}

// Sets the radius at which the present model's step has this size.
void RegularisedNewton::shrink_to(double size) {
  radius_ = is_cubic_ ? size / model_.solve({.fixed = size}).shift : size;
}

bool RegularisedNewton::leave_saddle() {
  constexpr int kMostTrials = 40;
  const auto found = find_negative_curvature();
  if (!found) return false;
  model_.expand(found->y / found->y.norm(), step_);
  if (point_.gradient.dot(step_) > 0) step_ = -step_;
  const double bend = found->bend / found->y.squaredNorm();
  // The first trial promises a fall as large as the value itself.
  double size = std::sqrt(-2 * (value() != 0 ? std::abs(value()) : 1) / bend);
  for (int trial = 0; trial < kMostTrials; ++trial, size /= 4) {
    const double promised = -0.5 * bend * square(size);
    if (promised < 10 * kValueRounding * std::abs(value())) break;
    next_.x = point_.x + size * step_;
    objective_.evaluate(next_);
    if (value() - next_.value > 0.1 * promised && std::isfinite(next_.gradient.sum())) {
      std::swap(point_, next_);
      radius_ = is_cubic_ ? -size / bend : size;
      idle_iterations_ = 0;
      return true;
    }
  }
  return false;
}

// A random right side has a part along every eigenvector, and while T stays positive definite the
// parts along negative ones cannot shrink. So a small residual shows that there are none.
std::optional<RegularisedNewton::Solution> RegularisedNewton::find_negative_curvature() {
  constexpr double kNegligible = 1e-7;  // Beside the largest curvature, as differences' errors are.
  const Index size = objective_.size();
  const auto curvature = objective_.curvature(point_, 1);
  if (!anchor_) refresh_norm(curvature);
  // Noise whose size in each coordinate suits the preconditioner's units.
  Vector probe = random_.noise(size);
  if (!preconditioner_->is_factor()) {
    preconditioner_->apply(Vector::Ones(size), step_);
    probe.array() *= (step_.array() != 0).select(step_.array().abs().rsqrt(), 0);
  }
  reset_model(probe, curvature);
  while (model_.dimension() < max_products_ && model_.extend()) {
    const double margin = kNegligible * model_.largest_curvature();
    const auto definite = model_.solve_shifted(margin);
    if (definite && definite->residual < 1e-3 / std::sqrt(size)) break;
    if (definite || margin == 0) continue;
    // A step far beyond the right side's reach is the eigenvector of the least eigenvalue.
    Solution solution = model_.solve({.fixed = 100 * model_.gradient_size() / margin});
    if (solution.bend < 0) return solution;
  }
  return std::nullopt;
}

}  // namespace sgfast
