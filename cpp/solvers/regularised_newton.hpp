// x <- x + p, where p nearly minimises g . p + p' H p / 2 either within the trust region
// |p| <= radius, or plus the cubic term |p|^3 / (3 radius). The norm is the preconditioner's,
// and H may come from a fresh fraction of the samples.
// The radius follows how well the model foretold the fall.
//
// Invariant: no step raises the value by more than its rounding error.
#pragma once

#include "linalg/krylov_model.hpp"
#include "solvers/descent_solver.hpp"

namespace sgfast {

class RegularisedNewton final : public BatchSolver {
 public:
  RegularisedNewton(Objective& objective, const Vector& x0, Preconditioning preconditioning,
                    bool is_cubic, double fraction, Index max_products);

  void advance(Tolerance tolerance) override;
  // Looks for negative curvature that the gradient does not lead to, in the Hessian of all the
  // samples. Returns whether that lowered the value.
  bool leave_saddle();

 private:
  using Solution = KrylovModel::Solution;

  void refresh_norm(const std::shared_ptr<Curvature>& curvature);
  void reset_model(const Vector& gradient, const std::shared_ptr<Curvature>& curvature);
  bool take_step();
  KrylovModel::Length length() const;
  Solution grow_model();
  void shrink_to(double size);
  std::optional<Solution> find_negative_curvature();

  Approximation kind_;
  PreconditionerPtr preconditioner_;
  std::shared_ptr<Curvature> anchor_;  // What the preconditioner was built from.
  bool is_cubic_;
  double fraction_;
  Index max_products_;
  Random random_{0};
  KrylovModel model_;
  double radius_ = 0;  // Until the first curvature is known.
  double largest_gradient_ = 0;
  Vector step_;
  Point next_;
};

}  // namespace sgfast
