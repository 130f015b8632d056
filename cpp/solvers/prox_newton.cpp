#include "solvers/prox_newton.hpp"

#include <algorithm>

#include "solvers/category_shifts.hpp"
#include "solvers/lasso_subproblem.hpp"

namespace sgfast {
namespace {

Vector without_negatives(Vector x, Index bounded) {
  x.head(bounded) = x.head(bounded).cwiseMax(0.0);
  return x;
}

}  // namespace

ProxNewton::ProxNewton(LinearForm& objective, std::unique_ptr<ModelSource> source, const Vector& x0,
                       bool is_positive)
    : BatchSolver(objective, is_positive ? without_negatives(x0, objective.features()) : x0),
      linear_(objective),
      source_(std::move(source)),
      is_positive_(is_positive),
      radius_(objective, x0),
      shift_(Vector::Zero(objective.features())) {}

void ProxNewton::restart() {
  if (is_positive_) point_.x = without_negatives(point_.x, linear_.features());
  BatchSolver::restart();
}

void ProxNewton::advance(Tolerance tolerance) {
  const double start = value();
  const double previous = estimate;
  const double limit =
      plan_step(masked ? std::min(estimate, tolerance.at(start)) : tolerance.at(start));
  if (needs_no_step(limit, tolerance.at(start))) {
    gap = unconfirmed_gap = 2 * limit;
    ++updates;
    return;
  }
  const auto line = linear_.line(point_, direction_);
  const bool is_early = estimate > 1e-3 * start;
  if (is_secant_ && is_early && !(value_along(*line, 1) < start - 0.5 * estimate)) {
    give_up_secant();  // The columns are far from independent.
    return advance(tolerance);
  }
  const double step = backtrack(*line);
  if (step > 0) {
    line->move(step, next_);
    if (model_->floor < 1 && damping_ == 0) correct_model(step);
    if (form_ != ModelForm::kGram && updates > 1 && !is_positive_)
      shift_categories(linear_, source_->categories(), next_);
  }
  const Point& reached = step > 0 ? next_ : point_;
  const double reached_value = reached.value + linear_.l1_norm(reached.x);
  const double target = tolerance.at(reached_value);
  is_covered_ = covers(reached);
  const double gain = start - reached_value;  // A shift of categories may find more than the model.
  unconfirmed_gap = std::max(2 * limit - std::clamp(gain, 0.0, limit), gain - 2 * limit);
  is_slow_ = is_covered_ && !is_secant_ && estimate > 0.3 * previous;
  is_stale_ = step < 0.2 || (is_slow_ && !linear_.loss().is_quadratic());
  gap = kInfinity;
  if (is_covered_ && damping_ == 0 && !radius_.is_active() &&
      (unconfirmed_gap <= target || idle_iterations_ >= kPatience / 2)) {
    // With few rows for each free parameter, any one row whose curvature fades may hide a gain.
    const bool is_kept = line->curvature_kept(2, *anchor_, Preconditioner()) > 0;
    masked = !is_kept && (is_fresh_ || masked);
    is_stale_ = !is_kept;
    if (is_kept) gap = unconfirmed_gap;
  }

  if (step > 0) std::swap(point_, next_);
  if (step < 0.2 && updates > 4) may_sample_ = false;
  note_progress(step);
  adapt_damping(step, target);
  radius_.adapt(direction_, step, features_);
  const bool is_closing = estimate < 100 * target || (updates > 1 && estimate < 0.05 * previous);
  if (is_closing || is_secant_ || idle_iterations_ > 0) radius_.release();
  // It may go on for as long as it gains digits sooner than a true Hessian would.
  constexpr double kUpdatesPerDigit = 5;
  if (is_secant_ && (updates > kUpdatesPerDigit * (1 + std::log10(start / estimate)) || step < 0.1))
    give_up_secant();
}

// A quadratic has no curvature to lose, so its model needs no last pass to bear it out. An exact
// model's step is still taken while it has digits to add, and any step if the caller goes on.
bool ProxNewton::needs_no_step(double limit, double target) const {
  if (!is_whole_quadratic() || gap < kInfinity) return false;
  const bool prunes = (point_.x.array() != 0 && (point_.x + direction_).array() == 0).any();
  return !prunes && (model_->floor < 1 ? updates > 1 && 2 * limit <= target
                                       : updates > 0 && limit <= 1e-4 * target);
}

bool ProxNewton::is_whole_quadratic() const {
  return linear_.loss().is_quadratic() && std::ssize(features_) == linear_.features();
}

void ProxNewton::give_up_secant() {
  may_try_secant_ = is_secant_ = false;
  features_.clear();
  is_stale_ = true;
}

void ProxNewton::correct_model(double step) {
  Vector change = next_.gradient - point_.gradient;
  linear_.add_l2_product(-step * direction_, change);
  model_->learn(step * frame_step_,
                to_frame(change, model_->frame, linear_.intercept(), linear_.outputs()));
}

double ProxNewton::value_along(Line& line, double step) const {
  return line.at(step).value + linear_.l1_norm(point_.x + step * direction_);
}

double ProxNewton::backtrack(Line& line) const {
  constexpr double kSufficientDecrease = 1e-2;
  constexpr double kValueNoise = 1e-13;
  constexpr double kShortest = 1e-30;
  if (direction_.isZero(0)) return 0;
  const double start = value();
  for (double step = 1; step > kShortest; step *= step > 0.1 ? 0.5 : 0.1) {
    const double reached = value_along(line, step);
    if (reached <= start - kSufficientDecrease * step * estimate + kValueNoise * start) return step;
  }
  return 0;
}

double ProxNewton::plan_step(double target) {
  constexpr double kAllowedDrift = 0.1;
  if (features_.empty() || !(updates == 0 ? covers(point_) : is_covered_)) choose_features();
  auto curvature = linear_.curvature(point_, 1);
  ModelForm form = is_secant_ ? ModelForm::kSecant : ModelForm::kColumns;
  if (!is_secant_ && source_->prefers_gram(std::ssize(features_))) form = ModelForm::kGram;
  is_fresh_ = is_stale_ || model_->is_spent || model_->frame.features != features_ ||
              damping_ != anchor_damping_ || form != form_ ||
              curvature->drift(*anchor_) > (form == ModelForm::kColumns ? 0 : kAllowedDrift);
  if (is_fresh_) {
    model_.reset();
    model_ = source_->model(*curvature, features_, damping_, form, may_sample_);
    anchor_ = std::move(curvature);
    anchor_damping_ = damping_;
    form_ = form;
    is_stale_ = false;
  }

  const bool intercept = linear_.intercept();
  const Index outputs = linear_.outputs();
  const Index size = model_->diagonal.size();
  const Vector gradient = to_frame(point_.gradient, model_->frame, intercept, outputs);
  Vector start = Vector::Zero(size);
  Vector l2 = Vector::Zero(size);
  Vector l1 = Vector::Zero(size);
  for (Index j = 0; j < std::ssize(features_) * outputs; ++j) {
    const Index feature = features_[j / outputs];
    const Index entry = feature * outputs + j % outputs;
    start[j] = point_.x[entry];
    l2[j] = linear_.l2()[feature];
    l1[j] = linear_.l1()[feature];
    if (!radius_.is_active()) continue;
    l2[j] += radius_.stiffness(entry, start[j] == 0 ? soft_threshold(gradient[j], l1[j])
                                                    : gradient[j] + std::copysign(l1[j], start[j]));
  }
  LassoSubproblem subproblem(*model_, gradient, start, l2, l1,
                             is_positive_ ? std::ssize(features_) : 0);
  double roughness = is_slow_ && !radius_.is_active() ? 1e-6 : 5e-3;
  // A model that is the objective itself deserves a close solve.
  if (form == ModelForm::kGram && model_->floor == 1 && is_whole_quadratic()) roughness = 1e-14;
  subproblem.solve(model_->floor * target, roughness,
                   form == ModelForm::kGram ? 50 : 1 + updates / 2);
  direction_.setZero(point_.x.size());
  frame_step_ = subproblem.step();
  from_frame(frame_step_, model_->frame, intercept, outputs, direction_);
  estimate = subproblem.decrease;
  const double floor = model_->floor * model_->face_floor();
  return floor > 0 ? (subproblem.decrease + subproblem.remaining) / floor : kInfinity;
}

// How hard the gradient pulls at a feature, as a multiple of its penalty; infinite if it is free.
double ProxNewton::pull(const Point& point, Index j) const {
  const Index outputs = linear_.outputs();
  const double l1 = linear_.l1()[j];
  if (l1 == 0 && !is_positive_) return kInfinity;
  double largest = 0;
  for (Index k = 0; k < outputs; ++k) {
    if (point.x[j * outputs + k] != 0) return kInfinity;
    // A large mean makes a gradient swing with the intercept's, which the next step will cancel.
    const double swing = shift_[j] * point.gradient[point.x.size() - outputs + k];
    const double slope = point.gradient[j * outputs + k] - swing;
    largest = std::max(largest, is_positive_ ? -slope : std::abs(slope));
  }
  if (largest == 0) return 0;
  if (l1 > 0) return largest / l1;
  // At a bare bound, a pull must only exceed its own rounding.
  const ColumnMoments& moments = linear_.moments();
  return largest / (1e-14 * std::sqrt((moments.spread[j] + square(moments.mean[j])) * point.value));
}

bool ProxNewton::covers(const Point& point) const {
  auto member = features_.begin();
  for (Index j = 0; j < linear_.features(); ++j) {
    if (member != features_.end() && *member == j) {
      ++member;
    } else if (pull(point, j) > 1) {
      return false;
    }
  }
  return true;
}

// The free features, and then those whose gradients most exceed their penalty, or come closest.
void ProxNewton::choose_features() {
  constexpr double kNearlyActive = 0.9;
  if (updates > 0) shift_ = source_->shift();
  Indices chosen;
  std::vector<std::pair<double, Index>> candidates;
  for (Index j = 0; j < linear_.features(); ++j) {
    if (const double strength = pull(point_, j); strength == kInfinity) {
      chosen.push_back(j);
    } else if (strength > kNearlyActive) {
      candidates.emplace_back(-strength, j);
    }
  }

  is_secant_ = may_try_secant_ && updates == 0 &&
               source_->suits_secant(std::ssize(chosen) + std::ssize(candidates));
  if (is_secant_) {
    features_ = features_outside({}, linear_.features());
    is_stale_ = true;
    return;
  }

  // Room to double, or for as many features as make a Gram matrix that costs about a pass.
  const double cheap = source_->cheap_features();
  const Index room = std::max<Index>(
      std::ssize(chosen), static_cast<Index>(cheap) / std::min<Index>(linear_.outputs(), 3) + 1);
  const Index added = std::min(room, std::ssize(candidates));
  std::nth_element(candidates.begin(), candidates.begin() + added, candidates.end());
  for (Index k = 0; k < added; ++k) chosen.push_back(candidates[k].second);
  if (source_->prefers_all(std::ssize(chosen))) {
    features_ = features_outside({}, linear_.features());
    return;
  }
  if (chosen.empty()) chosen.push_back(0);
  std::ranges::sort(chosen);
  features_ = std::move(chosen);
}

}  // namespace sgfast
