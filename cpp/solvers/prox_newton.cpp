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
      working_set_(objective, *source_, x0, is_positive),
      secant_(objective.outputs()) {}

void ProxNewton::restart() {
  if (is_positive_) point_.x = without_negatives(point_.x, linear_.features());
  working_set_.strength = 1;
  secant_.restart();
  strength_before_secant_ = 1;
  BatchSolver::restart();
}

void ProxNewton::advance(Tolerance tolerance) {
  const double start = value();
  const double previous = estimate;
  const double limit =
      plan_step(start, masked ? std::min(estimate, tolerance.at(start)) : tolerance.at(start));
  if (needs_no_step(limit, tolerance.at(start))) {
    gap = unconfirmed_gap = 2 * limit;
    ++updates;
    return;
  }
  const auto line = linear_.line(point_, direction_);
  const double least_gain =
      secant_.is_running() ? secant_.least_gain(estimate / start) * estimate : 0;
  if (least_gain > 0 && !(value_along(*line, 1) < start - least_gain)) {
    give_up_secant();
    return advance(tolerance);
  }
  const double step = backtrack(*line);
  if (step > 0) {
    line->move(step, next_);
    if (model_->floor < 1 && damping_ == 0) correct_model(step);
    if (form_ != ModelForm::kGram && updates > 1 && !is_positive_ && working_set_.strength == 1)
      shift_categories(linear_, source_->categories(), next_);
  }
  const Point& reached = step > 0 ? next_ : point_;
  const double reached_value = reached.value + linear_.l1_norm(reached.x);
  const double target = tolerance.at(reached_value);
  is_covered_ = working_set_.covers(reached);
  const double gain = start - reached_value;  // A shift of categories may find more than the model.
  unconfirmed_gap = std::max(2 * limit - std::clamp(gain, 0.0, limit), gain - 2 * limit);
  is_slow_ = is_covered_ && !secant_.is_running() && estimate > 0.3 * previous;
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
  // A sample of pairs omits the faint rows that mask a gap.
  if ((step < 0.2 && updates > 4) || (masked && linear_.outputs() > 1)) may_sample_ = false;
  note_progress(step);
  adapt_damping(step, target);
  // Under a stronger l1, the rare features that need the radius have yet to join.
  if (step < 1 || working_set_.strength == 1)
    radius_.adapt(direction_, step, working_set_.support.features);
  const bool is_closing = estimate < 100 * target || (updates > 1 && estimate < 0.05 * previous);
  if (is_closing || secant_.is_running() || idle_iterations_ > 0) radius_.release();
  if (secant_.is_running() && secant_.is_outpaced(step, estimate / start)) give_up_secant();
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
  return linear_.loss().is_quadratic() &&
         std::ssize(working_set_.support.features) == linear_.features();
}

void ProxNewton::give_up_secant() {
  secant_.end();
  working_set_.support = {};
  if (secant_.is_at_first_step()) working_set_.strength = strength_before_secant_;
}

void ProxNewton::correct_model(double step) {
  Vector change = next_.gradient - point_.gradient;
  linear_.add_l2_product(-step * direction_, change);
  change = in_model(to_frame(change, model_->frame, linear_.intercept(), linear_.outputs()));
  // A constant column's change is rounding, which would give it a trace of curvature to divide by.
  model_->learn(step * frame_step_, (model_->diagonal.array() > 0).select(change, 0));
}

Vector ProxNewton::in_model(Vector in_frame) const {
  const Indices& coordinates = working_set_.support.coordinates;
  return coordinates.empty() ? std::move(in_frame) : in_frame(coordinates);
}

double ProxNewton::working_penalty(const Vector& x) const {
  return working_set_.strength * linear_.l1_norm(x);
}

double ProxNewton::value_along(Line& line, double step) const {
  return line.at(step).value + working_penalty(point_.x + step * direction_);
}

double ProxNewton::backtrack(Line& line) const {
  constexpr double kSufficientDecrease = 1e-2;
  constexpr double kValueNoise = 1e-13;
  constexpr double kShortest = 1e-30;
  if (direction_.isZero(0)) return 0;
  const double start = point_.value + working_penalty(point_.x);
  for (double step = 1; step > kShortest; step *= step > 0.1 ? 0.5 : 0.1) {
    const double reached = value_along(line, step);
    if (reached <= start - kSufficientDecrease * step * estimate + kValueNoise * start) return step;
  }
  return 0;
}

void ProxNewton::choose_support() {
  working_set_.choose(point_, updates == 0, may_sample_);
  secant_.set_running(secant_.may_begin(updates) &&
                      source_->suits_secant(working_set_.wanted, working_set_.support));
  if (!secant_.is_running()) return;
  strength_before_secant_ = working_set_.strength;
  working_set_.take_all();
  is_stale_ = true;
}

void ProxNewton::refresh_model() {
  constexpr double kAllowedDrift = 0.1;
  const Support& support = working_set_.support;
  ModelForm form = secant_.is_running() ? ModelForm::kSecant : ModelForm::kColumns;
  if (!secant_.is_running() &&
      (!support.coordinates.empty() || source_->prefers_gram(std::ssize(support.features))))
    form = ModelForm::kGram;
  std::shared_ptr<Curvature> curvature;
  is_fresh_ = is_stale_ || model_->is_spent || support != anchor_support_ ||
              damping_ != anchor_damping_ || form != form_ ||
              drift_since(*anchor_, secant_.is_running(), curvature) >
                  (form == ModelForm::kColumns ? 0 : kAllowedDrift);
  if (!is_fresh_) return;
  if (!curvature) curvature = linear_.curvature(point_, 1);
  model_.reset();
  model_ = source_->model(*curvature, support, damping_, form, may_sample_);
  anchor_ = std::move(curvature);
  anchor_support_ = support;
  anchor_damping_ = damping_;
  form_ = form;
  is_stale_ = false;
}

// Where l1 is nearly all of the value, the problem is nearly a linear programme. Its optimum may
// lie far along an edge, on which a model's traces of curvature make the gain look small.
double ProxNewton::trust_in_gains(double value) const {
  constexpr double kAmple = 1e-4;
  constexpr double kLeast = 1e-5;
  const double ample = kAmple * value;
  return point_.value < ample ? std::max(point_.value / ample, kLeast) : 1;
}

double ProxNewton::plan_step(double value, double target) {
  const auto& [features, coordinates] = working_set_.support;
  if (features.empty() || !(updates == 0 ? working_set_.covers(point_) : is_covered_))
    choose_support();
  refresh_model();

  const bool intercept = linear_.intercept();
  const Index outputs = linear_.outputs();
  const Vector gradient = to_frame(point_.gradient, model_->frame, intercept, outputs);
  const Index size = gradient.size();
  Vector start = Vector::Zero(size);
  Vector l2 = Vector::Zero(size);
  Vector l1 = Vector::Zero(size);
  for (Index j = 0; j < std::ssize(features) * outputs; ++j) {
    const Index feature = features[j / outputs];
    const Index entry = feature * outputs + j % outputs;
    start[j] = point_.x[entry];
    l2[j] = linear_.l2()[feature];
    l1[j] = working_set_.strength * linear_.l1()[feature];
    if (!radius_.is_active()) continue;
    l2[j] += radius_.stiffness(entry, start[j] == 0 ? soft_threshold(gradient[j], l1[j])
                                                    : gradient[j] + std::copysign(l1[j], start[j]));
  }
  LassoSubproblem subproblem(*model_, in_model(gradient), in_model(start), in_model(l2),
                             in_model(l1), is_positive_ ? std::ssize(features) : 0);
  double roughness = is_slow_ && !radius_.is_active() ? 1e-6 : 5e-3;
  // A model that is the objective itself deserves a close solve.
  if (form_ == ModelForm::kGram && model_->floor == 1 && is_whole_quadratic()) roughness = 1e-14;
  const double trust = model_->floor * trust_in_gains(value);
  subproblem.solve(trust * target, roughness, form_ == ModelForm::kGram ? 50 : 1 + updates / 2);
  direction_.setZero(point_.x.size());
  frame_step_ = subproblem.step();
  Vector step = frame_step_;
  if (!coordinates.empty()) step.setZero(size)(coordinates) = frame_step_;
  from_frame(step, model_->frame, intercept, outputs, direction_);
  estimate = subproblem.decrease;
  const double floor = trust * model_->face_floor();
  return floor > 0 ? (subproblem.decrease + subproblem.remaining) / floor : kInfinity;
}

}  // namespace sgfast
