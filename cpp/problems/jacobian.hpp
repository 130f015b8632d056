// The Jacobian of some residuals, with how far each column can be trusted.
//
// A difference starts from a step relative to its parameter. That step is lost in rounding if the
// parameter is near 0 or the function coarse, and too long if the parameter has a distant origin.
// So every column is checked, and one that fails gets its step by a search.
#pragma once

#include <cmath>

#include "problems/residuals.hpp"

namespace sgfast {

class Jacobian {
 public:
  explicit Jacobian(Residuals& residuals);

  // From the problem's own derivatives, or else by differences.
  void update(const Fit& fit);
  void difference(const Fit& fit);
  // Whether the problem's own derivatives predict one small move. Right ones may fail too.
  bool passes_spot_check(const Fit& fit);
  // The best that can be had at a point with no history.
  static Jacobian accurate(Residuals& residuals, const Fit& fit);

  bool is_accurate() const { return is_exact || is_central; }

  Matrix columns;
  Vector norms;      // 0 for a parameter with no measurable effect.
  Vector errors;     // Of each column, relative to its norm.
  Vector steps;      // Of the latest differences.
  double noise = 0;  // The norm of the rounding errors in the residuals.

  bool is_exact = false;
  bool is_central = false;  // Forward differences cost half as much, but cannot confirm an answer.
  bool is_noisy = false;    // Whether to measure the noise, and not assume double precision.

 private:
  // The norms of a first and a second difference; NaN if they could not be taken.
  struct Sizes {
    double change = NAN;
    double bend = NAN;
  };
  struct Stencil : Sizes {
    double step;
    Vector slope;
  };

  void difference_columns(const Fit& fit);
  Sizes three_points(const Fit& fit, Index j, double step, Eigen::Ref<Vector> slope);
  double secant(const Fit& fit, Index j, double& step, Eigen::Ref<Vector> slope);
  Stencil stencil(const Fit& fit, Index j, double step);
  double first_step(const Fit& fit, Index j, double fraction) const;
  bool is_sound(Sizes sizes) const;
  void search_step(const Fit& fit, Index j);
  void compare_steps(const Fit& fit, Index j, const Stencil& start, double reach);
  void keep(Index j, const Stencil& stencil, double error);
  void assume_noise(const Fit& fit);
  double measure_noise(const Fit& fit);

  Residuals& residuals_;
  // What the searches have learnt: a parameter is stepped as if its size lay between these.
  Vector least_sizes_, most_sizes_;
  std::vector<bool> has_mattered_;
  Vector spare_;
  double first_norm_ = 0;
  double magnitude_ = 0;  // Of the terms that make up the residuals.
  double measured_noise_ = 0;
  double precision_ = kEpsilon;  // noise / magnitude
};

}  // namespace sgfast
