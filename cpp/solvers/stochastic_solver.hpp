// What the two stochastic gradient loops share.
#pragma once

#include <cmath>
#include <optional>

#include "solvers/sampler.hpp"

namespace sgfast {

// Beyond this a run has blown up, though its iterate and that iterate's square are still finite.
constexpr double kBlownUp = 1e100;

// All that a run needs in order to carry on, with the same data or with other data.
struct StochasticState {
  Vector iterate;
  Vector velocity;      // Empty without momentum.
  Vector weighted_sum;  // Of the iterates; empty without averaging.
  double total_weight = 0;
  Index updates = 0;
  Vector squares;  // Of the gradients; empty without diagonal scaling.

  Vector x() const { return total_weight > 0 ? weighted_sum / total_weight : iterate; }
};

struct StochasticOptions {
  // If set, the answer is the mean of the iterates, with the k-th weighted by k to this power.
  std::optional<double> average_power;
  // Whether to shorten any step that would overshoot its own batch's minimum.
  bool guarded = false;
};

// It works on the caller's state, which is up to date only after `finish`.
class StochasticSolver {
 public:
  virtual ~StochasticSolver() = default;

  // One update for each step, on a batch of the matching size.
  virtual void advance(std::span<const double> steps, IndexSpan batch_sizes) = 0;
  // The solver is of no use after this, but another can carry on from the state.
  void finish() { pay_debts(state_); }

  Index updates() const { return state_.updates; }
  Vector x() const {
    StochasticState now = state_;
    pay_debts(now);
    return now.x();
  }

  bool diverged = false;

 protected:
  StochasticSolver(StochasticState& state, Sampler sampler, StochasticOptions options)
      : state_(state), sampler_(std::move(sampler)), options_(options) {
    if (options.average_power && state_.weighted_sum.size() == 0) {
      state_.weighted_sum.setZero(state_.iterate.size());
    }
  }

  IndexSpan draw(IndexSpan batch_sizes) {
    return sampler_.draw(std::reduce(batch_sizes.begin(), batch_sizes.end()));
  }

  // Applies whatever work on every feature has been put off.
  virtual void pay_debts(StochasticState& /*state*/) const {}

  // The weight in the average of an iterate that stands for the latest `count`.
  double average_weight(Index count) const {
    return options_.average_power ? count * std::pow(state_.updates, *options_.average_power) : 0;
  }

  void add_to_average(StochasticState& state, Index count) const {
    if (!options_.average_power) return;
    const double weight = average_weight(count);
    state.weighted_sum += weight * state.iterate;
    state.total_weight += weight;
  }

  StochasticState& state_;
  Sampler sampler_;
  StochasticOptions options_;
};

}  // namespace sgfast
