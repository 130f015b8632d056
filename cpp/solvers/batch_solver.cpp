#include "solvers/batch_solver.hpp"

#include <algorithm>

namespace sgfast {

BatchSolver::BatchSolver(Objective& objective, const Vector& x0)
    : objective_(objective), damping_(objective.initial_damping()) {
  point_.x = x0;
  objective_.evaluate(point_);
  evaluated_value_ = std::abs(point_.value);
}

void BatchSolver::restart() {
  objective_.evaluate(point_);
  evaluated_value_ = std::abs(point_.value);
  updates = 0;
  idle_iterations_ = 0;
  estimate = gap = unconfirmed_gap = best_value_ = best_estimate_ = kInfinity;
  masked = false;
}

double BatchSolver::drift_since(const Curvature& anchor, bool may_sample,
                                std::shared_ptr<Curvature>& present) {
  if (const auto sampled = may_sample ? anchor.sampled_drift(point_) : std::nullopt)
    return *sampled;
  present = objective_.curvature(point_, 1);
  return present->drift(anchor);
}

void BatchSolver::note_progress(double step) {
  ++updates;
  // Cached predictions keep the rounding errors
  // of the largest values that they have passed through.
  if (point_.predictions.size() > 0 && std::abs(point_.value) < 1e-9 * evaluated_value_) {
    evaluated_value_ = std::abs(point_.value);
    objective_.evaluate(point_);
    gap = kInfinity;
  }
  const bool value_fell = value() + 1e-14 * std::abs(value()) < best_value_;
  const bool estimate_fell = estimate < 0.8 * best_estimate_;
  if (value_fell) best_value_ = value();
  if (estimate_fell || value_fell) best_estimate_ = estimate;
  if (step == 0) {
    idle_iterations_ += kPatience / 3;
  } else {
    idle_iterations_ = value_fell || estimate_fell ? 0 : idle_iterations_ + 1;
  }
}

void BatchSolver::adapt_damping(double step, double target) {
  constexpr double kLeast = 1e-8;
  if (estimate < 100 * target) {
    damping_ = 0;
  } else if (step < 0.1 && damping_ == 0) {
    // Each return is gentler, or damped and undamped steps could undo each other for ever.
    damping_ = std::exchange(first_damping_, 0.1 * first_damping_);
  } else if (step < 0.1) {
    damping_ = std::min(5 * damping_, 1.0);
  } else if (step > 0.5) {
    damping_ = damping_ > kLeast ? damping_ * (step >= 1 ? 0.1 : 0.4) : 0;
  }
}

}  // namespace sgfast
