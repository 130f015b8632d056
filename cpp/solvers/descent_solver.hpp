// x <- x + t p, with p from a subclass and t from a line search.
//
// Invariant: `gap` is finite only if the preconditioner M is known to fit the Hessian around x, and
// is then g' inverse(M) g / 2, enlarged by the most that M can overstate the Hessian.
#pragma once

#include "solvers/batch_solver.hpp"

namespace sgfast {

// A fixed preconditioner, or the kind that the objective should build as the curvature changes.
struct Preconditioning {
  Approximation kind = Approximation::kNone;
  PreconditionerPtr fixed = std::make_shared<Preconditioner>();
};

class DescentSolver : public BatchSolver {
 public:
  void advance(Tolerance tolerance) final;
  void restart() override;

 protected:
  struct Policy {
    // How much drift of the curvature, summed over iterations,
    // is worth one pass spent on a rebuild.
    double thrift;
    double line_accuracy;
  };

  DescentSolver(Objective& objective, const Vector& x0, Preconditioning preconditioning,
                Policy policy);

  // Writes a direction of descent, and returns the first step to try along it.
  virtual double choose_direction(double target, Vector& direction) = 0;
  // For methods with a memory: a step was taken, or what they remember is out of date.
  virtual void learn(const Point& /*from*/, const Point& /*to*/) {}
  virtual void forget() {}

  PreconditionerPtr preconditioner_;

 private:
  // Returns whether it rebuilt the preconditioner.
  bool refresh();
  void confirm_gap(Line& line, double step, const Point& reached, double target, bool is_fresh);

  Approximation kind_;
  Policy policy_;
  std::shared_ptr<Curvature> anchor_;  // What the preconditioner was built from.
  double anchor_damping_ = 0;
  bool is_stale_ = true;
  double total_drift_ = 0;
  double contraction_ = 0;  // Of `estimate`, in the latest iteration.
  Vector direction_;
  Point next_;
};

}  // namespace sgfast
