#include "solvers/lbfgs.hpp"

#include <algorithm>

namespace sgfast {

LBFGS::LBFGS(Objective& objective, const Vector& x0, Preconditioning preconditioning, Index memory,
             double line_accuracy)
    : DescentSolver(objective, x0, std::move(preconditioning),
                    {.thrift = 0.12, .line_accuracy = line_accuracy}),
      memory_(memory) {}

double LBFGS::choose_direction(double /*target*/, Vector& direction) {
  // The newest pair corrects the preconditioner's size.
  double size = 1;
  if (!pairs_.empty()) {
    preconditioner_->apply(pairs_.front().gradient_change, direction);
    size = pairs_.front().curvature / pairs_.front().gradient_change.dot(direction);
  }

  residual_ = -point_.gradient;
  for (Pair& pair : pairs_) {
    pair.coefficient = pair.move.dot(residual_) / pair.curvature;
    residual_ -= pair.coefficient * pair.gradient_change;
  }
  preconditioner_->apply(residual_, direction);
  direction *= size;
  for (auto pair = pairs_.rbegin(); pair != pairs_.rend(); ++pair) {
    direction +=
        (pair->coefficient - pair->gradient_change.dot(direction) / pair->curvature) * pair->move;
  }
  if (preconditioner_->is_factor() || !pairs_.empty()) return 1;
  // With nothing to go by, aim at the minimum of a parabola that falls to 0.
  const double step = -2 * std::abs(value()) / point_.gradient.dot(direction);
  return step > 0 ? std::min(step, 1.0) : 1;
}

void LBFGS::learn(const Point& from, const Point& to) {
  Pair pair;
  if (std::ssize(pairs_) == memory_) {
    pair = std::move(pairs_.back());
    pairs_.pop_back();
  }
  pair.move = to.x - from.x;
  pair.gradient_change = to.gradient - from.gradient;
  pair.curvature = pair.move.dot(pair.gradient_change);
  if (pair.curvature > 0) pairs_.push_front(std::move(pair));
}

}  // namespace sgfast
