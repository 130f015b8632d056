#include "solvers/levenberg_marquardt.hpp"

#include "base/random.hpp"
#include "solvers/isolated_minimum.hpp"

namespace sgfast {
namespace {

constexpr int kMostRetreats = 16;
constexpr int kMostBends = 3;
constexpr int kPatience = 4;

// Free of the cancellation between two large sums.
double fall_between(const Fit& from, const Fit& to) {
  if (!std::isfinite(to.norm)) return -kInfinity;
  return sum_over_blocks(from.residuals.size(), [&](Index begin, Index count) {
    const auto before = from.residuals.segment(begin, count),
               after = to.residuals.segment(begin, count);
    return 0.5 * (before - after).dot(before + after);
  });
}

}  // namespace

LevenbergMarquardt::LevenbergMarquardt(Residuals& residuals, Fit start, double first_radius,
                                       double tolerance, bool every_digit)
    : residuals_(residuals),

      tolerance_(tolerance),
      every_digit_(every_digit),
      first_norm_(start.norm),
      fit_(std::move(start)),
      jacobian_(residuals),
      scales_(Vector::Zero(fit_.x.size())),
      restraints_(scales_) {
  linearise();
  reset_region();
  radius_ *= first_radius;
  restrain_weak_parameters();
}

void LevenbergMarquardt::advance() {
  ++updates;
  if (finished) return;
  // The rate so far foretells what this step will leave, which can save a last Jacobian.
  const double decrement = model_->decrement;
  const double rate = decrement < previous_decrement_ ? decrement / previous_decrement_ : 1;
  previous_decrement_ = decrement;
  const bool is_accurate = jacobian_.is_accurate();
  const bool is_last = is_accurate && gap() <= tolerance_ && is_negligible(every_digit_ ? rate : 1);
  const bool is_close =
      rate * decrement <= 1e-7 * fit_.norm + 4 * jacobian_.noise || is_negligible(rate);

  const Progress progress = take_step();
  if (progress == Progress::kNone || is_last) return settle();
  if (!is_accurate && (is_close || progress == Progress::kUnmeasurable)) {
    jacobian_.is_central = true;
    least_decrement_ = kInfinity;
  }
  const Vector earlier_norms = jacobian_.norms;
  linearise();
  if (has_lost_a_parameter(earlier_norms) && retreats_ < kMostRetreats) return retreat();
  restraints_.setZero();

  if (progress == Progress::kUnmeasurable && is_accurate) {
    radius_ =
        model_->decrement < decrement ? std::max(radius_, 2 * step_length_) : step_length_ / 2;
  }
  if (progress == Progress::kFell || model_->decrement < 0.9 * least_decrement_) {
    least_decrement_ = model_->decrement;
    idle_iterations_ = 0;
  } else if (++idle_iterations_ >= kPatience || model_->decrement <= 4 * jacobian_.noise) {
    settle();
  }
}

double LevenbergMarquardt::gap() const {
  const double excess = square(model_->decrement) - 2 * resolution();
  return excess <= 0 ? 0 : std::min({excess / square(fit_.norm), isolated_gap_, 1.0});
}

void LevenbergMarquardt::linearise() {
  jacobian_.update(fit_);
  model_.reset();
  model_ = std::make_unique<GaussNewtonModel>(residuals_, fit_, jacobian_);
  scales_ = scales_.cwiseMax(jacobian_.norms);
  gradient_norm = safe_norm(model_->gradient());
  had_full_rank_ |= model_->idle.empty() && model_->dependent.empty();
}

// Parameters near 0 say nothing about the distance to go, so the residuals have a say too.
void LevenbergMarquardt::reset_region() {
  scales_ = jacobian_.norms;
  radius_ = std::max(safe_norm(scales_.cwiseProduct(fit_.x)), 0.1 * fit_.norm);
  least_decrement_ = model_->decrement;
  previous_decrement_ = 0;
  idle_iterations_ = 0;
}

// An amplitude that starts near 0 makes the columns of its other parameters tiny, and their steps
// vast. Those that prove nonlinear over such a step may at first move only by their own size.
void LevenbergMarquardt::restrain_weak_parameters() {
  for (const Index j : model_->free) {
    const double size = std::abs(fit_.x[j]), norm = jacobian_.norms[j];
    if (size == 0 || norm * size > 1e-3 * fit_.norm) continue;
    Vector x = fit_.x;
    x[j] += std::copysign(0.01 * fit_.norm / norm, model_->undamped[j]);
    x = residuals_.clip(x);
    const double move = x[j] - fit_.x[j];
    const double miss =
        (residuals_.at(x) - fit_.residuals - move * jacobian_.columns.col(j)).norm();
    if (!(miss <= 0.5 * norm * std::abs(move))) {
      restraints_[j] = std::min(radius_, fit_.norm) / size;
    }
  }
}

// Shrinks the region until a step succeeds. The point that it leaves ends up in `trial_`.
LevenbergMarquardt::Progress LevenbergMarquardt::take_step() {
  constexpr int kMostTrials = 100;
  bool may_grow = true;
  for (int trials = 0; trials < kMostTrials && model_->decrement > 0; ++trials) {
    const GaussNewtonModel::Step step = model_->step(scales_.cwiseMax(restraints_), radius_);
    if (step.x == fit_.x || !step.x.allFinite()) break;
    step_length_ = std::min(step.length, 1.1 * radius_);
    const double fall = try_step(step);
    // While the residuals prove linear, a longer step needs no new Jacobian.
    may_grow = may_grow && step.length > 0.9 * radius_ &&
               std::abs(fall - step.predicted) < 1e-5 * step.predicted;
    if (may_grow) {
      radius_ *= 4;
      continue;
    }
    // Values stop resolving steps at half the digits. From there on the decrement is the judge.
    const bool is_measurable = step.predicted > resolution();
    const bool succeeds = fall > (is_measurable ? 0.1 * step.predicted : -resolution());
    if (!succeeds || (is_measurable && fall < 0.25 * step.predicted)) {
      radius_ = step_length_ * (fall < -square(fit_.norm) ? 0.25 : 0.5);
    } else if (is_measurable && fall > 0.75 * step.predicted) {
      radius_ = std::max(radius_, 2 * step_length_);
    }
    if (succeeds) {
      std::swap(fit_, trial_);
      return fall > resolution() ? Progress::kFell : Progress::kUnmeasurable;
    }
  }
  return Progress::kNone;
}

// Evaluates `trial_`, and returns the fall. A step that disappoints is bent to follow the valley,
// which costs one evaluation where a new Jacobian costs one for each parameter.
double LevenbergMarquardt::try_step(const GaussNewtonModel::Step& step) {
  residuals_.evaluate(step.x, trial_);
  double fall = fall_between(fit_, trial_);
  if (step.predicted <= resolution() || fall == -kInfinity) return fall;
  double longest = 0.5 * step.length;
  for (int bends = 0; bends < kMostBends && fall < 0.75 * step.predicted; ++bends) {
    const GaussNewtonModel::Step bent = model_->corrected(step, trial_);
    if (!(bent.length < longest)) break;
    residuals_.evaluate(bent.x, spare_);
    if (!(spare_.norm < trial_.norm)) break;
    std::swap(trial_, spare_);
    fall = fall_between(fit_, trial_);
    longest = bent.length * 0.7;
  }
  return fall;
}

// A long step can lower the value and yet strand a parameter on a plateau.
bool LevenbergMarquardt::has_lost_a_parameter(const Vector& earlier_norms) const {
  const double least_kept = 0.1 * fit_.norm / trial_.norm;
  return (jacobian_.norms.array() < least_kept * earlier_norms.array()).any();
}

void LevenbergMarquardt::retreat() {
  ++retreats_;
  std::swap(fit_, trial_);
  radius_ = step_length_ / 4;
  linearise();
}

// Whether the Gauss-Newton step, times `shrinkage`, is too small to be worth another Jacobian.
bool LevenbergMarquardt::is_negligible(double shrinkage) const {
  constexpr double kMargin = 100;  // For the curvature that Gauss-Newton leaves out.
  const double exhausted = std::clamp(jacobian_.errors.maxCoeff() / 10, 1e-14, 1e-10);
  const double enough = every_digit_ ? exhausted : std::sqrt(tolerance_ / kMargin);
  return shrinkage * model_->decrement <= enough * fit_.norm ||
         (shrinkage * model_->undamped.array().abs() <= kEpsilon * fit_.x.array().abs()).all();
}

// Progress has ended. Unless that is for the right reason, remove what else could be the cause:
// rough differences, unsuspected noise, stale scales, or too little faith in the columns.
void LevenbergMarquardt::settle() {
  if (!jacobian_.is_accurate()) {
    jacobian_.is_central = true;
  } else if (gap() > tolerance_ && fit_.norm < (1 - 1e-6) * norm_at_restart_) {
    norm_at_restart_ = fit_.norm;
    jacobian_.is_central = jacobian_.is_noisy = true;
    if (jacobian_.is_exact) jacobian_.difference(fit_);  // Noise is measured over its steps.
  } else if (!take_step_in_dependent() && !take_step_in_idle()) {
    finished = true;
    check_rank();
    if (jacobian_.is_exact) check_derivatives();
    return;
  }
  linearise();
  reset_region();
}

// Columns that agree to within their errors may yet differ, as under very unequal weights.
bool LevenbergMarquardt::take_step_in_dependent() {
  if (model_->dependent.empty()) return false;
  const Vector errors = std::exchange(jacobian_.errors, Vector::Constant(fit_.x.size(), kEpsilon));
  const GaussNewtonModel::Step step =
      GaussNewtonModel(residuals_, fit_, jacobian_).step(scales_, kInfinity);
  jacobian_.errors = errors;
  if (!(step.predicted > resolution() + tolerance_ * fit_.value()) || !step.x.allFinite())
    return false;
  residuals_.evaluate(step.x, trial_);
  if (fall_between(fit_, trial_) < 0.5 * step.predicted) return false;
  std::swap(fit_, trial_);
  return had_full_rank_ = true;
}

// Slopes also vanish at a maximum or a saddle, as those of a * b do at 0.
bool LevenbergMarquardt::take_step_in_idle() {
  constexpr int kTrials = 8;
  const Indices& moving = model_->idle;
  Random random(0);
  Vector move = Vector::Ones(std::ssize(moving));
  for (int trial = 0; trial < kTrials && !moving.empty(); ++trial) {
    Vector x = fit_.x;
    x(moving) += 0.01 * x(moving).cwiseAbs().cwiseMax(1).cwiseProduct(move);
    residuals_.evaluate(residuals_.clip(x), trial_);
    if (fall_between(fit_, trial_) > resolution()) {
      std::swap(fit_, trial_);
      return true;
    }
    move = trial % 2 == 0 ? Vector(-move) : random.noise(move.size());
  }
  return false;
}

void LevenbergMarquardt::check_rank() {
  constexpr Index kMostForHessian = 100;
  idle = model_->idle;
  // With fewer residuals than parameters, some dependence is no news.
  const Index rank = std::ssize(model_->free) - std::ssize(model_->dependent);
  if (rank < fit_.residuals.size()) dependent = model_->dependent;

  // Nor is a Jacobian that has become singular at a multiple root, such as that of x^2.
  if (had_full_rank_ && fit_.norm <= std::min(1e3 * jacobian_.noise, 1e-10 * first_norm_)) {
    dependent.clear();
    std::erase_if(idle, [&](Index j) {
      Vector x = fit_.x;
      x[j] += 1e-3 * std::max(std::abs(x[j]), 1.0);
      return residuals_.at(residuals_.clip(x)).norm() > 1e6 * jacobian_.noise;
    });
  }
  if (gap() <= tolerance_ && idle.empty() && dependent.empty()) return;

  // A run that stalls on the way to a plateau has lost that parameter too.
  for (const Index j : model_->free) {
    const double effect = jacobian_.norms[j] * std::abs(fit_.x[j]);
    if (gap() > tolerance_ && effect > 0 && effect < 1e-8 * fit_.norm) idle.push_back(j);
  }

  Indices varying = model_->free;
  varying.insert(varying.end(), model_->idle.begin(), model_->idle.end());
  if (std::ssize(varying) > kMostForHessian || fit_.norm == 0) return;
  if (const double found = isolated_minimum_gap(residuals_, fit_, varying); found <= tolerance_) {
    isolated_gap_ = found;
    idle.clear();
    dependent.clear();
  }
}

// A wrong Jacobian can stall a run, or lead it to a point that is no minimum.
void LevenbergMarquardt::check_derivatives() {
  const bool is_stationary = gap() <= tolerance_;
  if (isolated_gap_ < kInfinity) return;
  if (is_stationary && idle.empty() && jacobian_.passes_spot_check(fit_)) return;
  Jacobian check = jacobian_;
  check.is_central = check.is_noisy = true;
  check.difference(fit_);
  const GaussNewtonModel model(residuals_, fit_, check);
  // An approximate Jacobian that has found the minimum is no fault.
  const double slack = (tolerance_ * fit_.norm + 8 * check.noise) * fit_.norm;
  if (is_stationary && square(model.decrement) <= 4 * slack) return;
  for (const Index j : model.idle) {
    const bool claims_effect = jacobian_.norms[j] * std::abs(fit_.x[j]) > 1e-6 * fit_.norm;
    if (std::ranges::count(idle, j) == 0) (claims_effect ? suspect : idle).push_back(j);
  }
  for (Index j = 0; j < fit_.x.size(); ++j) {
    const double miss = safe_norm(check.columns.col(j) - jacobian_.columns.col(j));
    if (check.norms[j] > 0 && miss > (1e-4 + 100 * check.errors[j]) * check.norms[j])
      suspect.push_back(j);
  }
}

}  // namespace sgfast
