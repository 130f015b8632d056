#include "solvers/stochastic_gradient.hpp"

namespace sgfast {

StochasticGradient::StochasticGradient(Objective& objective, StochasticState& state,
                                       Sampler sampler, StochasticOptions options,
                                       PreconditionerPtr preconditioner, double momentum,
                                       bool nesterov)
    : StochasticSolver(state, std::move(sampler), options),
      objective_(objective),
      preconditioner_(std::move(preconditioner)),
      momentum_(momentum),
      nesterov_(nesterov) {
  if (momentum > 0 && state_.velocity.size() == 0) state_.velocity.setZero(objective.size());
}

void StochasticGradient::advance(std::span<const double> steps, IndexSpan batch_sizes) {
  IndexSpan rows = draw(batch_sizes);
  for (std::size_t k = 0; k < steps.size() && !diverged; ++k) {
    const IndexSpan batch = rows.first(batch_sizes[k]);
    rows = rows.subspan(batch_sizes[k]);
    diverged = !(scaling_ ? update_scaled(*scaling_, steps[k], batch) : update(steps[k], batch));
    if (diverged) return;
    ++state_.updates;
    add_to_average(state_, 1);
  }
}

double StochasticGradient::drop_anchor() {
  anchor_.emplace().x = state_.iterate;
  objective_.evaluate(*anchor_);
  return anchor_->value;
}

void StochasticGradient::scale_diagonally(DiagonalScaling scaling, bool is_sparse) {
  if (state_.squares.size() == 0) {
    state_.squares.setZero(objective_.size());
    if (scaling.mean_decay > 0) state_.velocity.setZero(objective_.size());
  }
  scaling_ = std::move(scaling);
  if (is_sparse) {
    sparse_.emplace(dynamic_cast<LinearObjective&>(objective_)).clear_unstored(state_.iterate);
  }
}

bool StochasticGradient::update(double step, IndexSpan rows) {
  const bool looks_ahead = nesterov_ && momentum_ > 0;
  if (looks_ahead) lookahead_ = state_.iterate + momentum_ * state_.velocity;
  const Vector& x = looks_ahead ? lookahead_ : state_.iterate;
  if (anchor_) objective_.batch_gradient(anchor_->x, rows, gradient_);
  objective_.batch_gradient(x, rows, anchor_ ? batch_gradient_ : gradient_);
  if (anchor_) gradient_ = batch_gradient_ - gradient_ + anchor_->gradient;
  preconditioner_->apply(gradient_, direction_);

  if (options_.guarded) {
    step = guard(step, x, rows, (anchor_ ? batch_gradient_ : gradient_).dot(direction_));
  }
  if (!(std::abs(step) * direction_.norm() < kBlownUp)) return false;
  if (momentum_ > 0) {
    state_.velocity = momentum_ * state_.velocity - step * direction_;
    state_.iterate += state_.velocity;
  } else {
    state_.iterate -= step * direction_;
  }
  return true;
}

bool StochasticGradient::update_scaled(const DiagonalScaling& scaling, double step,
                                       IndexSpan rows) {
  if (sparse_) {
    const IndexSpan columns = sparse_->gradient(state_.iterate, rows, gradient_);
    return scaling.update(columns, gradient_, step, state_);
  }
  objective_.batch_gradient(state_.iterate, rows, gradient_);
  const Index count = scaling.unit.size();
  return scaling.update(Eigen::ArrayX<Index>::LinSpaced(count, 0, count - 1), gradient_, step,
                        state_);
}

// Shortens a step that would overshoot. Where the objective knows no safe curvature, the batch is
// evaluated again at the end of the step, which also keeps the run inside the domain.
double StochasticGradient::guard(double step, const Vector& x, IndexSpan rows, double batch_slope) {
  constexpr int kMostTrials = 40;
  const double slope = gradient_.dot(direction_);
  if (!(slope > 0)) return step;
  if (const double curvature = objective_.batch_curvature(rows, direction_); curvature > 0) {
    return std::min(step, (1 - momentum_) * slope / curvature);
  }
  for (int trial = 0; trial < kMostTrials; ++trial) {
    objective_.batch_gradient(x - step / (1 - momentum_) * direction_, rows, batch_gradient_);
    const double share_used = (batch_slope - batch_gradient_.dot(direction_)) / slope;
    if (share_used <= 1) return step;
    step *= share_used < 9 ? 0.9 / share_used : 0.1;
  }
  return 0;
}

}  // namespace sgfast
