#include "solvers/gradient_descent.hpp"

#include <cmath>

namespace sgfast {

GradientDescent::GradientDescent(Objective& objective, Vector x0, PreconditionerPtr preconditioner,
                                 bool nesterov, double line_accuracy)
    : objective_(objective),
      preconditioner_(std::move(preconditioner)),
      nesterov_(nesterov),
      line_accuracy_(line_accuracy),
      x_(std::move(x0)) {
  lookahead_.x = x_;
  objective_.evaluate(lookahead_);
}

void GradientDescent::advance(std::span<const double> steps) {
  for (const double step : steps) {
    if (!diverged) update(step);
  }
}

void GradientDescent::update(double step) {
  preconditioner_->apply(-lookahead_.gradient, direction_);
  bool is_evaluated = false;
  if (step >= 0) {
    next_.x = lookahead_.x + step * direction_;
  } else {
    const auto line = objective_.line(lookahead_, direction_);
    const auto found = search_line([&](double t) { return line->at(t); },
                                   {0, lookahead_.value, lookahead_.gradient.dot(direction_)},
                                   searched_step_, line_accuracy_);
    if (found) searched_step_ = found->step;
    // Momentum magnifies the overshoot of an exact step in the stiff directions.
    const double taken = found ? (nesterov_ ? 0.5 : 1) * found->step : 0;
    line->move(taken, next_);
    is_evaluated = true;
  }

  const Vector reached = next_.x;
  if (nesterov_) {
    streak_ = lookahead_.gradient.dot(reached - x_) > 0 ? 1 : streak_ + 1;
    next_.x += (streak_ - 1.0) / (streak_ + 2.0) * (reached - x_);
  }
  if (!is_evaluated || streak_ > 1) objective_.evaluate(next_);
  diverged = !std::isfinite(next_.value) || !next_.gradient.allFinite();
  if (diverged && step < 0 && streak_ > 1) {
    next_.x = reached;
    objective_.evaluate(next_);
    streak_ = 0;
    diverged = false;
  }
  if (diverged) return;
  x_ = reached;
  std::swap(lookahead_, next_);
  ++updates;
}

}  // namespace sgfast
