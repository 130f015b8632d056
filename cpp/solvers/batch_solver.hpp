// The state of a method that holds an exact gradient, and can therefore say how far it has to go.
#pragma once

#include "problems/objective.hpp"

namespace sgfast {

// A gap of relative * value + absolute is good enough.
struct Tolerance {
  double relative;
  double absolute;

  double at(double value) const { return relative * std::abs(value) + absolute; }
};

class BatchSolver {
 public:
  virtual ~BatchSolver() = default;

  // One iteration. The tolerance says only when the gap is worth confirming.
  virtual void advance(Tolerance tolerance) = 0;
  // Carries on after the objective's penalty has changed, keeping the curvature that still fits.
  virtual void restart();
  void restart_from(const Vector& x) {
    point_.x = x;
    restart();
  }

  const Point& point() const { return point_; }
  virtual double value() const { return point_.value; }
  // Whether rounding has put an end to progress.
  bool stalled() const { return idle_iterations_ >= kPatience; }

  Index updates = 0;
  double estimate = kInfinity;  // Of value - optimum before the latest step, by the method's model.
  double gap = kInfinity;       // A confirmed upper estimate of value - optimum, if there is one.
  double unconfirmed_gap = kInfinity;  // The same, had the curvature been constant.
  bool gap_rests_on_penalty = false;   // And so assumes nothing of the loss's curvature.
  // The gap looked small, but only thanks to rows whose curvature is vanishing. That is how an
  // outlier hides the optimum, and how separable rows show that there is none.
  bool masked = false;

 protected:
  static constexpr int kPatience = 24;

  BatchSolver(Objective& objective, const Vector& x0);

  // Of the curvature. Unless a sample of the rows tells it, this builds the `present` one.
  double drift_since(const Curvature& anchor, bool may_sample, std::shared_ptr<Curvature>& present);
  // Call once an iteration, with the step that the line search took, or 0 if it found none.
  void note_progress(double step);
  // Damping follows the line search, and ends once the gap may be near the `target`.
  void adapt_damping(double step, double target);

  Objective& objective_;
  Point point_;
  double damping_;
  int idle_iterations_ = 0;

 private:
  double first_damping_ = 1e-4;
  double evaluated_value_ = 0;
  double best_value_ = kInfinity;
  double best_estimate_ = kInfinity;
};

}  // namespace sgfast
