// The linear model |r + J s|^2 / 2, reduced by QR to |c + R u|^2 / 2 plus a constant. In
// u = norms * s every column has length 1, so nothing here depends on the parameters' units.
#pragma once

#include "problems/jacobian.hpp"

namespace sgfast {

class GaussNewtonModel {
 public:
  struct Step {
    Vector x;          // Where it leads.
    double length;     // |scales * s|
    double predicted;  // The fall of the model.
  };

  // It refers to its arguments, and is valid until they change.
  GaussNewtonModel(const Residuals& residuals, const Fit& fit, const Jacobian& jacobian);

  // Nearly the best step within the bounds and |scales * s| <= radius.
  Step step(const Vector& scales, double radius);
  // Moves `trial` towards the residuals that the latest `step` promised. `length` is of that move.
  Step corrected(const Step& step, const Fit& trial) const;

  // |r|^2 inverse(J' J) among the parameters whose bounds differ; empty if any is `undetermined`.
  static Matrix spread(const Residuals& residuals, const Fit& fit, const Jacobian& jacobian,
                       Indices& undetermined);

  Vector gradient() const { return norms_.cwiseProduct(gradient_); }

  Indices free;       // The parameters that no bound holds back, and that have an effect.
  Indices idle;       // Those that have none.
  Indices dependent;  // The free ones that the others can stand in for.
  Vector undamped;    // The Gauss-Newton step s.
  double decrement;   // |J s| for that step: the part of the residuals that it would remove.

 private:
  Vector solve_undamped(const Indices& moving, const Vector& target, Indices& left_out) const;
  Vector solve_damped(const Indices& moving, const Vector& target);
  Vector fit_radius(double radius);
  Vector respect_bounds(Vector u);
  double fall(const Vector& u) const;
  Step step_to(const Vector& x) const;

  const Residuals& residuals_;
  const Fit& fit_;
  const Jacobian& jacobian_;
  Vector norms_;   // 1 in place of 0.
  Matrix upper_;   // R
  Vector target_;  // c
  Vector gradient_;

  // Of the latest step.
  Vector weights_;  // scales / norms
  double damping_ = 0;
  Indices moving_;
  Matrix damped_upper_;  // The factor of R' R + damping * weights^2, among those moving.
};

}  // namespace sgfast
