#include "solvers/prox_newton.hpp"

#include <algorithm>

#include "problems/row_metric.hpp"
#include "solvers/lasso_subproblem.hpp"

namespace sgfast {

ProxNewton::ProxNewton(LinearObjective& objective, const Vector& x0)
    : BatchSolver(objective, x0), linear_(objective) {}

void ProxNewton::restart() {
  BatchSolver::restart();
  direction_.resize(0);
  is_pruning_ = false;
}

void ProxNewton::advance(Tolerance tolerance) {
  constexpr double kLeastKept = 0.2;
  if (direction_.size() == 0) plan_step(tolerance.at(value()));
  const Vector direction = std::move(direction_);
  const auto line = linear_.line(point_, direction);
  const double step = backtrack(*line, direction);
  if (step > 0) {
    line->move(step, next_);
    std::swap(point_, next_);
  }
  is_stale_ = is_stale_ || step < 0.2;
  if (step < 0.2 && updates > 4) may_sample_ = false;
  const double target = tolerance.at(value());
  note_progress(step);
  adapt_damping(step, target);

  const double limit = plan_step(target);
  gap = kInfinity;
  unconfirmed_gap = 2 * limit;
  if (2 * limit <= target || idle_iterations_ >= kPatience / 2) {
    // The planned step shows whether the model's curvature lasts for as far as it reaches.
    double kept = 1;
    if (!linear_.loss().is_quadratic()) {
      const Vector moves = linear_.design().multiply(direction_, linear_.outputs());
      const LinearCurvature there(linear_, point_.predictions + 2 * moves);
      kept = there.kept_of(*anchor_, Preconditioner(), point_.x + direction_);
      ++linear_.passes;
    }
    masked = kept < kLeastKept && is_fresh_;
    is_stale_ = kept < kLeastKept;
    // Zeros are part of the answer, so a step that would make more of them is still taken.
    const bool prunes =
        (point_.x.array() != 0 && (point_.x + direction_).array() == 0).any() && !is_pruning_;
    is_pruning_ = is_pruning_ || prunes;
    if (!is_stale_ && !prunes) gap = limit / kept;
  }
}

double ProxNewton::backtrack(Line& line, const Vector& direction) const {
  constexpr double kSufficientDecrease = 1e-2;
  constexpr double kValueNoise = 1e-13;
  constexpr double kShortest = 1e-30;
  if (direction.isZero(0)) return 0;
  const double start = value();
  for (double step = 1; step > kShortest; step *= step > 0.1 ? 0.5 : 0.1) {
    const double reached = line.at(step).value + linear_.l1_norm(point_.x + step * direction);
    if (reached <= start - kSufficientDecrease * step * estimate + kValueNoise * start) return step;
  }
  return 0;
}

double ProxNewton::plan_step(double target) {
  constexpr double kAllowedDrift = 0.1;
  const bool is_complete = choose_features();
  auto curvature = std::make_unique<LinearCurvature>(linear_, point_.predictions);
  const bool uses_gram = prefers_gram(std::ssize(features_));
  is_fresh_ = is_stale_ || model_->frame.features != features_ || damping_ != anchor_damping_ ||
              curvature->drift(*anchor_) > (uses_gram ? kAllowedDrift : 0);
  if (is_fresh_) {
    model_.reset();
    model_ = uses_gram ? gram_model(linear_, *curvature, features_, damping_, may_sample_)
                       : column_model(linear_, *curvature, features_, damping_, store_);
    anchor_ = std::move(curvature);
    anchor_damping_ = damping_;
    is_stale_ = false;
  }

  const bool intercept = linear_.design().intercept();
  const Index outputs = linear_.outputs();
  const Index size = model_->diagonal.size();
  Vector start = Vector::Zero(size);
  Vector l2 = Vector::Zero(size);
  Vector l1 = Vector::Zero(size);
  for (Index j = 0; j < std::ssize(features_) * outputs; ++j) {
    const Index feature = features_[j / outputs];
    start[j] = point_.x[feature * outputs + j % outputs];
    l2[j] = linear_.l2()[feature];
    l1[j] = linear_.l1()[feature];
  }
  LassoSubproblem subproblem(*model_, to_frame(point_.gradient, model_->frame, intercept, outputs),
                             start, l2, l1);
  subproblem.solve(0.4 * model_->floor * target);
  direction_.setZero(point_.x.size());
  from_frame(subproblem.step(), model_->frame, intercept, outputs, direction_);
  estimate = subproblem.decrease;
  if (!is_complete || damping_ > 0) return kInfinity;
  return (subproblem.decrease + subproblem.remaining) / model_->floor;
}

// The support, and then the features whose gradients most exceed their penalty, or come closest.
bool ProxNewton::choose_features() {
  constexpr double kNearlyActive = 0.9;
  const Design& design = linear_.design();
  const auto x = as_table(point_.x, linear_.outputs());
  const auto gradient = as_table(point_.gradient, linear_.outputs());
  // A large mean makes a feature's gradient swing with the intercept's, which the step will cancel.
  if (shift_.size() == 0 && design.intercept() && updates > 0) shift_ = full_feature_shift(linear_);

  Indices chosen;
  std::vector<std::pair<double, Index>> candidates;
  Index violators = 0;
  bool is_covered = !features_.empty() || updates > 0;
  auto member = features_.begin();
  for (Index j = 0; j < design.features(); ++j) {
    const bool was_chosen = member != features_.end() && *member == j;
    if (was_chosen) ++member;
    const double l1 = linear_.l1()[j];
    const double pull = shift_.size() == 0
                            ? gradient.row(j).lpNorm<Eigen::Infinity>()
                            : (gradient.row(j) - shift_[j] * gradient.row(design.features()))
                                  .lpNorm<Eigen::Infinity>();
    const bool is_held = l1 > 0 && x.row(j).isZero(0);
    if (!is_held) {
      chosen.push_back(j);
    } else if (pull > kNearlyActive * l1) {
      candidates.emplace_back(-pull / l1, j);
      violators += static_cast<Index>(pull > l1);
    }
    if (!was_chosen && (!is_held || pull > l1)) is_covered = false;
  }
  if (is_covered) return true;

  // Room to double, or for as many features as make a Gram matrix that costs about a pass.
  const double cheap = design.is_sparse()
                           ? 500
                           : std::max(100.0, std::cbrt(5.0 * design.rows() * design.features()));
  const Index room =
      std::max<Index>(std::ssize(chosen), static_cast<Index>(cheap) / linear_.outputs() + 1);
  const Index added = std::min(room, std::ssize(candidates));
  std::nth_element(candidates.begin(), candidates.begin() + added, candidates.end());
  for (Index k = 0; k < added; ++k) chosen.push_back(candidates[k].second);
  if (2 * std::ssize(chosen) > design.features() && prefers_gram(design.features())) {
    features_ = features_outside({}, design);
    return true;
  }
  if (chosen.empty()) chosen.push_back(0);
  std::ranges::sort(chosen);
  features_ = std::move(chosen);
  return violators <= added;
}

// Compares forming and factoring the matrix with some dozens of sweeps over the columns.
bool ProxNewton::prefers_gram(Index features) const {
  constexpr double kLargest = 4000;
  constexpr double kSweeps = 40;
  constexpr double kTrifle = 1e6;
  const Design& design = linear_.design();
  const double outputs = linear_.outputs();
  const double length = std::min<double>(design.row_length(), features);
  const double rows =
      outputs > 1 ? design.rows() : std::min<double>(design.rows(), 36.0 * features);
  const double forming = rows * square(length * outputs) / (design.is_sparse() ? 2 : 64);
  const double factoring = std::pow(features * outputs, 3) / 40;
  const double patience = kSweeps * (1 + square(updates / 10.0));
  return features * outputs <= kLargest &&
         forming + factoring < kTrifle + patience * outputs * design.rows() * length * 0.25;
}

}  // namespace sgfast
