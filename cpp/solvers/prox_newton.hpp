// Proximal Newton: p minimises a quadratic model of the smooth part plus the l1 penalty, over a
// WorkingSet, and x <- x + t p with t from backtracking. Early steps are held
// within a StepRadius.
//
// On tall data the model may be learnt from gradients, which is far cheaper if it works.
//
// Invariant: `gap` is finite only if the step just taken bore its model out: no row's curvature
// faded along it, and at its end no coefficient outside the working set wants to move.
#pragma once

#include "solvers/batch_solver.hpp"
#include "solvers/secant_trial.hpp"
#include "solvers/step_radius.hpp"
#include "solvers/working_set.hpp"

namespace sgfast {

class ProxNewton final : public BatchSolver {
 public:
  // If `is_positive`, no feature's weight may be negative. That needs one output.
  ProxNewton(LinearForm& objective, std::unique_ptr<ModelSource> source, const Vector& x0,
             bool is_positive);

  void advance(Tolerance tolerance) override;
  void restart() override;
  double value() const override { return point_.value + linear_.l1_norm(point_.x); }

 private:
  void choose_support();
  bool is_whole_quadratic() const;
  bool needs_no_step(double limit, double target) const;
  void give_up_secant();
  void correct_model(double step);
  // Keeps the entries of a vector in the model's frame that the model has.
  Vector in_model(Vector in_frame) const;
  void refresh_model();
  double trust_in_gains(double value) const;
  // Solves for `direction_`, and returns the most that the model lets the objective fall.
  double plan_step(double value, double target);
  double working_penalty(const Vector& x) const;
  double value_along(Line& line, double step) const;
  double backtrack(Line& line) const;

  LinearForm& linear_;
  std::unique_ptr<ModelSource> source_;
  bool is_positive_;
  StepRadius radius_;
  WorkingSet working_set_;
  SecantTrial secant_;
  double strength_before_secant_ = 1;
  std::unique_ptr<QuadraticModel> model_;
  ModelForm form_ = ModelForm::kColumns;
  std::shared_ptr<Curvature> anchor_;  // What the model was built from.
  Support anchor_support_;
  double anchor_damping_ = 0;
  bool is_stale_ = true;
  bool is_fresh_ = false;
  bool may_sample_ = true;
  bool is_covered_ = false;
  bool is_slow_ = false;
  Vector frame_step_;  // The planned step, in the model's coordinates and in the user's.
  Vector direction_;
  Point next_;
};

}  // namespace sgfast
