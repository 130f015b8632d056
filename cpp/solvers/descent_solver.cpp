#include "solvers/descent_solver.hpp"

#include <algorithm>

namespace sgfast {

DescentSolver::DescentSolver(Objective& objective, const Vector& x0,
                             Preconditioning preconditioning, Policy policy)
    : BatchSolver(objective, x0),
      preconditioner_(std::move(preconditioning.fixed)),
      kind_(preconditioning.kind),
      policy_(policy) {}

void DescentSolver::restart() {
  BatchSolver::restart();
  forget();
}

void DescentSolver::advance(Tolerance tolerance) {
  // A vanishing curvature makes Newton steps far too short, which takes a close search to mend.
  constexpr double kMaskedAccuracy = 1e-3;
  const bool is_fresh = refresh();
  const double first_step = choose_direction(tolerance.at(value()), direction_);
  const Trial start{0, value(), point_.gradient.dot(direction_)};
  contraction_ = -0.5 * start.slope / estimate;
  estimate = -0.5 * start.slope;

  const auto line = objective_.line(point_, direction_);
  const auto found = search_line([&](double step) { return line->at(step); }, start, first_step,
                                 masked ? kMaskedAccuracy : policy_.line_accuracy);
  const double step = found ? found->step : 0;
  if (found) line->move(step, next_);
  const Point& reached = found ? next_ : point_;
  confirm_gap(*line, step, reached, tolerance.at(reached.value), is_fresh);

  if (found) {
    learn(point_, next_);
    point_ = std::exchange(next_, {});
  } else {
    forget();
    is_stale_ = true;
  }
  note_progress(step);
  adapt_damping(preconditioner_->gains_by_damping() ? step : 1, tolerance.at(value()));
}

bool DescentSolver::refresh() {
  if (kind_ == Approximation::kNone) return false;
  std::shared_ptr<Curvature> curvature;
  const double drift = anchor_ ? drift_since(*anchor_, policy_.thrift > 0, curvature) : kInfinity;
  // Slow progress betrays a drift in rare directions, which an average over the rows hides.
  const bool is_slow = contraction_ > 0.25 && drift > 1e-3;
  total_drift_ += is_slow ? std::max(drift, 0.1) : drift;
  const bool is_due = !(total_drift_ <= policy_.thrift * preconditioner_->cost);
  if (!is_due && !is_stale_ && damping_ == anchor_damping_) return false;
  // The next step must be the factor's own if it is to show a row on its way out.
  if (preconditioner_->is_factor() || !(drift < 0.05)) forget();
  total_drift_ = 0;
  // Let go of the old ones first, since they are most of a run's memory.
  anchor_ = std::move(curvature);
  preconditioner_ = std::make_shared<Preconditioner>();
  is_stale_ = true;
  if (!anchor_) anchor_ = objective_.curvature(point_, 1);
  preconditioner_ = anchor_->approximate(kind_, damping_);
  anchor_damping_ = damping_;
  is_stale_ = false;
  return true;
}

void DescentSolver::confirm_gap(Line& line, double step, const Point& reached, double target,
                                bool is_fresh) {
  constexpr double kLeastKept = 0.25;
  gap = kInfinity;
  if (!anchor_) return;
  const Preconditioner& witness = preconditioner_->witness();
  gap_rests_on_penalty = witness.limit_needs_only_penalty();
  const double limit = 0.5 * preconditioner_->decrement_limit(reached.gradient);
  unconfirmed_gap = 2 * limit;
  if (anchor_damping_ > 0) return;
  if (!(2 * limit <= target) && idle_iterations_ < kPatience / 2) return;

  // Look a step further still, where a row on its way out has clearly gone.
  // One that has faded beyond the factor's resolution has not thereby come back.
  double kept = masked && witness.is_singular
                    ? 0
                    : line.curvature_kept(2 * std::max(step, 1.0), *anchor_, witness);
  masked = kept < kLeastKept && (is_fresh || masked);
  if (kept < kLeastKept) {
    is_stale_ = true;
    return;
  }
  // A step by a stale or sampled factor need not show a row that is about to cross a kink. Further
  // steps settle where it belongs.
  if (witness.is_factor()) {
    kept = std::min(kept, anchor_->kept_across_kinks(reached, limit, witness));
    if (kept < 0.2 * kLeastKept) return;
  }
  // The step just taken tests the limit against the true objective.
  const double decrease = point_.value - reached.value - 100 * kEpsilon * std::abs(point_.value);
  const double allowed = 0.5 * preconditioner_->decrement_limit(point_.gradient);
  // In an exponential tail the gap is twice what a parabola says.
  const double margin = gap_rests_on_penalty ? 1 : 1.3;
  gap = margin * limit / kept * (decrease > allowed ? 10 * decrease / allowed - 9 : 1);
}

}  // namespace sgfast
