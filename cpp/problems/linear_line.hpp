// A linear model along a line. The first trial reads the data, and takes the gradient on the way in
// case it is accepted; later trials need only the cached predictions.
#pragma once

#include "problems/linear_objective.hpp"

namespace sgfast {

class LinearLine final : public Line {
 public:
  LinearLine(LinearObjective& objective, const Point& from, const Vector& direction);

  Trial at(double step) override;
  void move(double step, Point& to) override;
  double curvature_kept(double step, const Curvature& anchor,
                        const Preconditioner& of_anchor) override;

 private:
  Trial sweep(double step, bool with_gradient);

  LinearObjective& objective_;
  const Point& from_;
  const Vector& direction_;
  Vector rates_;  // Of the predictions along the line.
  Point latest_;
  Trial latest_trial_{};
  bool latest_has_gradient_ = false;
  // The l2 penalty is a parabola in the step.
  double penalty_;
  double penalty_slope_;
  double penalty_curvature_;
};

}  // namespace sgfast
