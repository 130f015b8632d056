#include "solvers/stochastic_gradient.hpp"

namespace sgfast {

StochasticGradient::StochasticGradient(Objective& objective, StochasticState state, Sampler sampler,
                                       StochasticOptions options, PreconditionerPtr preconditioner,
                                       double momentum, bool nesterov)
    : StochasticSolver(std::move(state), std::move(sampler), options),
      objective_(objective),
      preconditioner_(std::move(preconditioner)),
      momentum_(momentum),
      nesterov_(nesterov) {
  if (momentum > 0 && state_.velocity.size() == 0) state_.velocity.setZero(objective.size());
}

void StochasticGradient::advance(std::span<const double> steps, IndexSpan batch_sizes) {
  IndexSpan rows = draw(batch_sizes);
  for (std::size_t k = 0; k < steps.size() && !diverged; ++k) {
    update(steps[k], rows.first(batch_sizes[k]));
    rows = rows.subspan(batch_sizes[k]);
  }
}

void StochasticGradient::drop_anchor() {
  anchor_.emplace().x = state_.iterate;
  objective_.evaluate(*anchor_);
}

void StochasticGradient::update(double step, IndexSpan rows) {
  const bool looks_ahead = nesterov_ && momentum_ > 0;
  if (anchor_) objective_.batch_gradient(anchor_->x, rows, direction_);
  if (looks_ahead) scratch_ = state_.iterate + momentum_ * state_.velocity;
  objective_.batch_gradient(looks_ahead ? scratch_ : state_.iterate, rows, gradient_);
  if (anchor_) gradient_ += anchor_->gradient - direction_;
  preconditioner_->apply(gradient_, direction_);

  if (options_.guarded) {
    const double curvature = objective_.batch_curvature(rows, direction_);
    if (curvature > 0)
      step = std::min(step, (1 - momentum_) * gradient_.dot(direction_) / curvature);
  }
  if (!(std::abs(step) * direction_.norm() < kBlownUp)) {
    diverged = true;
    return;
  }
  if (momentum_ > 0) {
    state_.velocity = momentum_ * state_.velocity - step * direction_;
    state_.iterate += state_.velocity;
  } else {
    state_.iterate -= step * direction_;
  }
  ++state_.updates;
  add_to_average(state_, 1);
}

}  // namespace sgfast
