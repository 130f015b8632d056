// Proximal Newton: p minimises a quadratic model of the smooth part plus the l1 penalty, over a
// working set of features, and x <- x + t p with t from backtracking.
//
// Invariant: the next step is always solved already, and what it promises gives the gap, provided
// that no feature outside the working set wants to move.
#pragma once

#include "problems/quadratic_model.hpp"
#include "solvers/batch_solver.hpp"

namespace sgfast {

class ProxNewton final : public BatchSolver {
 public:
  ProxNewton(LinearObjective& objective, const Vector& x0);

  void advance(Tolerance tolerance) override;
  void restart() override;
  double value() const override { return point_.value + linear_.l1_norm(point_.x); }

 private:
  // Returns whether the working set holds every feature that wants to move.
  bool choose_features();
  bool prefers_gram(Index features) const;
  // Solves for `direction_`, and returns the gap if the model is exact.
  double plan_step(double target);
  double backtrack(Line& line, const Vector& direction) const;

  LinearObjective& linear_;
  Indices features_;
  std::optional<StoredColumns> store_;
  std::unique_ptr<QuadraticModel> model_;
  std::unique_ptr<LinearCurvature> anchor_;  // What the model was built from.
  double anchor_damping_ = 0;
  bool is_stale_ = true;
  bool is_fresh_ = false;
  bool may_sample_ = true;
  bool is_pruning_ = false;
  Vector shift_;
  Vector direction_;
  Point next_;
};

}  // namespace sgfast
