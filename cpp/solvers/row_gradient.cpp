#include "solvers/row_gradient.hpp"

namespace sgfast {
namespace {

// What a penalty does to a weight: it reaches a middle value, and goes on to `after` times that.
struct Shrinkage {
  double cut;
  double before;
  double after;

  double middle(double w) const { return before * soft_threshold(w, cut); }
};

}  // namespace

RowGradient::RowGradient(LinearObjective& objective, StochasticState& state, Sampler sampler,
                         StochasticOptions options, RowMetric metric, Index period,
                         double coherence)
    : StochasticSolver(state, std::move(sampler), options),
      objective_(objective),
      metric_(std::move(metric)),
      facts_(row_facts(objective, metric_)),
      period_(period),
      coherence_(coherence),
      decay_(metric_.scale().cwiseProduct(objective.l2()).head(objective.design().features())),
      threshold_(metric_.scale().cwiseProduct(objective.l1()).head(decay_.size())) {
  const bool has_l1 = objective.has_l1();
  const bool is_uniform =
      (decay_.array() == decay_[0]).all() && ((decay_[0] == 0 && !has_l1) || !metric_.is_shifted());
  if (period != 1 || !is_uniform || options.average_power.value_or(0) != 0) return;
  if (has_l1 && !objective.design().is_sparse()) return;
  period_ = 0;
  if (has_l1) cuts_.emplace(threshold_, options.average_power.has_value());
}

void RowGradient::advance(std::span<const double> steps, IndexSpan batch_sizes) {
  const IndexSpan order = draw(batch_sizes);
  const bool is_simplest = objective_.outputs() == 1 && order.size() == steps.size();
  amounts_.resize((std::ranges::max(batch_sizes) + 2) * objective_.outputs());
  objective_.design().visit([&](const auto& rows) {
    is_simplest ? run<true>(rows, steps, batch_sizes, order)
                : run<false>(rows, steps, batch_sizes, order);
  });
  objective_.passes += 1.0 * order.size() / objective_.samples();
}

// kSimplest tells the compiler that there is one output and one row in each batch.
template <bool kSimplest, class View>
void RowGradient::run(const View& rows, std::span<const double> steps, IndexSpan batch_sizes,
                      IndexSpan order) {
  const Loss& loss = objective_.loss();
  const Index outputs = kSimplest ? 1 : objective_.outputs();
  const Index entries = decay_.size() * outputs;
  const Index lookahead = objective_.design().lookahead();
  const bool has_intercept = objective_.design().intercept();
  const bool sums_lazily = period_ == 0 && options_.average_power;
  const auto guard = static_cast<double>(options_.guarded);
  const double* const offsets = objective_.data().offset;
  double* const v = state_.iterate.data();
  double* const prediction = amounts_.data();
  double* const scratch = prediction + outputs;
  double* const amounts = scratch + outputs;

  Index position = 0;
  Prefetcher ahead;
  for (std::size_t update = 0; update < steps.size(); ++update) {
    const double step = steps[update];
    const Index batch = kSimplest ? 1 : batch_sizes[update];
    const double crowding = guard * (kSimplest ? 1 : coherence_ + (1 - coherence_) / batch);

    for (Index b = 0; b < batch; ++b) {
      ahead.finish();
      ahead = upcoming(rows, order, position + b, lookahead);
      __builtin_prefetch(&facts_[order[std::min(position + b + lookahead, std::ssize(order) - 1)]]);
      const Index i = order[position + b];
      const RowFacts& facts = facts_[i];
      double* const slopes = amounts + b * outputs;
      if (View::kSparse && cuts_) cuts_->pay(rows[i], outputs, state_);
      dot(rows[i], v, outputs, prediction, ahead);
      for (Index k = 0; k < outputs; ++k) {
        prediction[k] = scale_ * prediction[k] + (has_intercept ? v[entries + k] : 0);
        if (offsets != nullptr) prediction[k] += offsets[i * outputs + k];
      }
      const double reach = step * facts.weight * crowding * facts.image.norm;
      double factor = -step * facts.weight / batch;
      if (outputs == 1) {  // Spares the commonest loop a second call.
        factor /= std::max(1.0, reach * loss.sample(facts.target, prediction, slopes));
      } else {
        loss.guarded_sample(facts.target, prediction, reach, slopes);
      }
      for (Index k = 0; k < outputs; ++k) {
        slopes[k] *= factor;
        if (!(std::abs(prediction[k]) + std::abs(slopes[k]) < kBlownUp)) diverged = true;
      }
    }
    if (diverged) return;

    decay_weights(step);
    const double unscale = period_ == 0 ? 1 / scale_ : 1;
    for (Index b = 0; b < batch; ++b) {
      const Index i = order[position + b];
      double* const slopes = amounts + b * outputs;
      if (kSimplest && *slopes == 0) continue;
      for (Index k = 0; k < outputs; ++k) {
        if (has_intercept) v[entries + k] += slopes[k] * facts_[i].image.intercept;
        slopes[k] *= unscale;
        scratch[k] = -scale_sum_ * slopes[k];
      }
      metric_.add(rows[i], slopes, outputs, v, ahead);
      if (sums_lazily) metric_.add(rows[i], scratch, outputs, state_.weighted_sum.data());
    }
    position += batch;
    end_update(step);
  }
}

inline void RowGradient::end_update(double step) {
  ++state_.updates;
  if (cuts_) cuts_->owe(step / std::abs(scale_), scale_sum_);
  if (period_ == 0 && options_.average_power) {
    scale_sum_ += scale_;
    ++state_.total_weight;
    for (Index k = decay_.size() * objective_.outputs(); k < state_.iterate.size(); ++k)
      state_.weighted_sum[k] += state_.iterate[k];
  }
  owed_step_ += step;
  if (++owed_updates_ == period_) {
    settle(state_);
    owed_step_ = 0;
    owed_updates_ = 0;
  }
}

inline void RowGradient::decay_weights(double step) {
  // A wider range of scales would cost the running sum of the iterates its digits.
  constexpr double kLeastScale = 1e-4;
  if (period_ == 0) {
    scale_ *= 1 - step * decay_[0];
    const bool is_in_range = std::abs(scale_) > kLeastScale && std::abs(scale_) < 1 / kLeastScale;
    if (!is_in_range || (cuts_ && cuts_->is_full())) {
      fold_scale(state_);
      if (cuts_) cuts_->clear();
      scale_ = 1;
      scale_sum_ = 0;
    }
  } else if (period_ == 1) {
    const double* const decay = decay_.data();
    shrink(state_, 0, [=](Index j) { return Shrinkage{0, 1 - step * decay[j], 1}; });
  }
}

void RowGradient::pay_debts(StochasticState& state) const {
  if (period_ == 0) {
    fold_scale(state);
  } else if (owed_updates_ > 0) {
    settle(state);
  }
}

// One pass over the weights, whose middle values enter the average with this `weight`. The centred
// intercept stays where it is.
template <class OfFeature>
void RowGradient::shrink(StochasticState& state, double weight, OfFeature shrinkage_of) const {
  const Index outputs = objective_.outputs();
  const Index entries = decay_.size() * outputs;
  const double* const shift = metric_.shift().data();
  double* const x = state.iterate.data();
  double* const sums = state.weighted_sum.data();
  const auto apply = [=](Shrinkage shrinkage, Index entry) {
    const double middle = shrinkage.middle(x[entry]);
    if (weight > 0) sums[entry] += weight * middle;
    x[entry] = shrinkage.after * middle;
    return middle;
  };
  const auto move_intercept = [&](Index k, double by_middle, double by_end) {
    if (weight > 0) sums[entries + k] -= weight * by_middle;
    x[entries + k] -= by_end;
  };

  for (Index k = entries; weight > 0 && k < state.iterate.size(); ++k) sums[k] += weight * x[k];
  state.total_weight += weight;
  if (outputs == 1) {
    double by_middle = 0;
    double by_end = 0;
#pragma omp simd reduction(+ : by_middle, by_end)
    for (Index j = 0; j < entries; ++j) {
      const double old = x[j];
      by_middle += shift[j] * (apply(shrinkage_of(j), j) - old);
      by_end += shift[j] * (x[j] - old);
    }
    if (metric_.is_shifted()) move_intercept(0, by_middle, by_end);
    return;
  }
  for (Index j = 0; j < decay_.size(); ++j) {
    const Shrinkage shrinkage = shrinkage_of(j);
    for (Index k = 0; shift[j] != 0 && k < outputs; ++k) {
      const double old = x[j * outputs + k];
      const double middle = shrinkage.middle(old);
      move_intercept(k, shift[j] * (middle - old), shift[j] * (shrinkage.after * middle - old));
    }
#pragma omp simd
    for (Index entry = j * outputs; entry < (j + 1) * outputs; ++entry) apply(shrinkage, entry);
  }
}

void RowGradient::fold_scale(StochasticState& state) const {
  if (cuts_) cuts_->pay_all(objective_.outputs(), state);
  auto v = state.iterate.head(decay_.size() * objective_.outputs());
  if (options_.average_power) state.weighted_sum.head(v.size()) += scale_sum_ * v;
  v *= scale_;
}

// A deferred l2 takes an implicit midpoint step, whose midpoint is what enters the average: the
// weights' sawtooth between settlements then leaves no bias.
void RowGradient::settle(StochasticState& state) const {
  const double half = period_ > 1 ? 0.5 * owed_step_ : 0;
  const double owed = owed_step_;
  const double* const decay = decay_.data();
  const double* const threshold = threshold_.data();
  if (objective_.has_l1()) {
    shrink(state, average_weight(owed_updates_), [=](Index j) {
      return Shrinkage{owed * threshold[j], 1 / (1 + 2 * half * decay[j]), 1};
    });
  } else if (half > 0) {
    shrink(state, average_weight(owed_updates_),
           [=](Index j) { return Shrinkage{0, 1 / (1 + half * decay[j]), 1 - half * decay[j]}; });
  } else {
    add_to_average(state, owed_updates_);
  }
}

}  // namespace sgfast
