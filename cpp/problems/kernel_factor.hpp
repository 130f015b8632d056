// The exact inverse Hessian of a wide ridge model, through a factor with one row for each sample.
// With A the centred features, L = diag(l2), R = sqrt(D) and K = A inverse(L) A', Woodbury gives
//   inverse(A' D A + L) = inverse(L) - inverse(L) A' R inverse(I + R K R) R A inverse(L).
#pragma once

#include "problems/linear_objective.hpp"

namespace sgfast {

// The lower triangle of K about a fixed shift. It lasts for as long as the penalty keeps its shape.
struct Kernel {
  static Kernel of(LinearObjective& objective, const Design& rows);
  // For some increasing rows.
  Kernel among(const Indices& rows) const { return {l2, matrix(rows, rows)}; }

  Vector l2;
  Matrix matrix;
};

class KernelFactor final : public Preconditioner {
 public:
  // The kernel and the weights are those of `rows`, outside which there is no curvature.
  KernelFactor(LinearObjective& objective, Design rows, const Kernel& kernel,
               const Vector& row_weights);

  // Whether rounding leaves its steps as good as those of a factor among the columns.
  bool is_sharp() const { return blur_ < 1e-4 && kEpsilon * trace_ < 1e-4; }

  void apply(const Vector& gradient, Vector& result) const override;
  bool is_factor() const override { return true; }
  double decrement_limit(const Vector& gradient) const override;
  double decrement_error(const Vector& gradient) const override;

 private:
  double by_penalty(const Vector& gradient) const;

  LinearObjective& objective_;
  Design rows_;
  Vector roots_;
  double total_;
  Vector mean_;        // Of each column under the rows' weights; 0 without an intercept.
  Vector inverse_l2_;  // 0 for the intercept.
  Factor factor_;
  double trace_;  // Of I + R K R.
  double blur_;   // The share of the weakest curvature that may be rounding error.
};

}  // namespace sgfast
