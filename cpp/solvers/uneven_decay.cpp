#include "solvers/uneven_decay.hpp"

namespace sgfast {

UnevenDecay::UnevenDecay(LinearObjective& objective, StochasticState& state, Sampler sampler,
                         StochasticOptions options, RowMetric metric)
    : StochasticSolver(state, std::move(sampler), options),
      objective_(objective),
      metric_(std::move(metric)),
      rates_(metric_.scale().cwiseProduct(objective.l2()).head(objective.features())),
      fastest_(rates_.maxCoeff()) {
  if (fastest_ > 0) rates_ /= fastest_;
}

void UnevenDecay::advance(std::span<const double> steps, IndexSpan batch_sizes) {
  IndexSpan order = draw(batch_sizes);
  objective_.design().visit([&](const auto& rows) {
    if constexpr (std::decay_t<decltype(rows)>::kSparse) {
      for (std::size_t k = 0; k < steps.size() && !diverged; ++k) {
        upcoming(rows, order, 0, objective_.design().lookahead()).finish();
        update(rows, order.first(batch_sizes[k]), steps[k]);
        order = order.subspan(batch_sizes[k]);
      }
    }
  });
}

double UnevenDecay::at_feature(const Polynomial& polynomial, Index j) const {
  double value = 0;
  for (Index m = polynomial.size() - 1; m >= 0; --m) value = value * rates_[j] + polynomial[m];
  return value;
}

template <class View>
void UnevenDecay::update(const View& rows, IndexSpan batch, double step) {
  const Index outputs = objective_.outputs();
  const Index count = std::ssize(batch);
  const bool averages = options_.average_power.has_value();
  auto v = as_table(state_.iterate, outputs);
  auto intercept = v.bottomRows(static_cast<Index>(objective_.intercept()));

  amounts_.setZero(count * outputs);
  drift_.setZero(outputs);
  auto amounts = as_table(amounts_, outputs);
  for (Index b = 0; b < count; ++b) {
    const auto row = rows[batch[b]];
    for (Index n = 0; n < row.size; ++n) {
      const Index j = row.column(n);
      const double factor = at_feature(product_, j);
      // Every row stores the shifted features, so the first covers them all.
      const double pull = b == 0 ? step * fastest_ * rates_[j] * metric_.shift()[j] : 0;
      for (Index k = 0; k < outputs; ++k) {
        amounts(b, k) += row.value(n) * factor * v(j, k);
        drift_[k] += pull * factor * v(j, k);
      }
    }
    if (objective_.intercept()) amounts.row(b) += intercept.row(0);
  }
  const double prediction_size = amounts_.lpNorm<1>();
  objective_.batch_slopes(batch, count, amounts_.data(), nullptr);
  amounts_ *= -step;
  diverged = !(prediction_size + amounts_.lpNorm<1>() < kBlownUp);
  if (diverged) return;

  decay(step);
  for (Index b = 0; b < count; ++b) {
    const auto row = rows[batch[b]];
    for (Index n = 0; n < row.size; ++n) {
      const Index j = row.column(n);
      const double entry =
          metric_.scale()[j] * (row.value(n) - metric_.shift()[j]) / at_feature(product_, j);
      const double unearned = averages ? entry * at_feature(product_sum_, j) : 0;
      for (Index k = 0; k < outputs; ++k) {
        v(j, k) += entry * amounts(b, k);
        if (averages) state_.weighted_sum[j * outputs + k] -= unearned * amounts(b, k);
      }
    }
    drift_ += metric_.image(row).intercept * amounts.row(b).transpose();
  }
  if (objective_.intercept()) intercept.row(0) += drift_.transpose();
  ++state_.updates;
  objective_.passes += 1.0 * count / objective_.samples();

  if (!averages) return;
  product_sum_ += product_;
  ++state_.total_weight;
  state_.weighted_sum.tail(intercept.size()) += state_.iterate.tail(intercept.size());
}

void UnevenDecay::decay(double step) {
  for (Index m = product_.size() - 1; m > 0; --m) product_[m] -= step * fastest_ * product_[m - 1];
  reach_ += step * fastest_;
  if (reach_ < 0.5) return;
  pay_debts(state_);
  product_.tail(product_.size() - 1).setZero();
  product_sum_.setZero();
  reach_ = 0;
}

void UnevenDecay::pay_debts(StochasticState& state) const {
  const Index outputs = objective_.outputs();
  for (Index j = 0; j < rates_.size(); ++j) {
    auto v = state.iterate.segment(j * outputs, outputs);
    if (v.isZero(0)) continue;
    if (options_.average_power) {
      state.weighted_sum.segment(j * outputs, outputs) += at_feature(product_sum_, j) * v;
    }
    v *= at_feature(product_, j);
  }
}

}  // namespace sgfast
