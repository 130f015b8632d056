#include "solvers/sdca.hpp"

#include <numeric>

#include "base/parallel.hpp"

namespace sgfast {
namespace {

RowMetric dual_metric(LinearObjective& objective, double intercept_scale) {
  Vector scale = objective.l2().cwiseInverse();
  if (objective.design().intercept()) scale[scale.size() - 1] = intercept_scale;
  return {std::move(scale), full_feature_shift(objective)};
}

}  // namespace

SDCA::SDCA(LinearObjective& objective, const Vector& x0, std::uint64_t seed)
    : objective_(objective),
      loss_(dynamic_cast<const DualLoss&>(objective.loss())),
      metric_(dual_metric(objective, 0)),
      facts_(row_facts(objective, metric_)),
      random_(seed),
      x_(Vector::Zero(x0.size())),
      duals_(Vector::Zero(objective.samples() * objective.outputs())),
      imbalance_(Vector::Zero(objective.outputs())),
      order_(objective.samples()) {
  std::iota(order_.begin(), order_.end(), 0);
  random_.shuffle(order_);
  ++objective.passes;
  if (!objective.design().intercept()) return;

  x_.tail(objective.outputs()) = x0.tail(objective.outputs());
  double mean_norm = 0;
  for (const RowFacts& facts : facts_)
    mean_norm += facts.weight * facts.image.norm / objective.samples();
  intercept_reach_ = mean_norm + 100;
  // Stiff enough for the multiplier to settle quickly, and soft beside the rows' own norms.
  const double intercept_scale = 10 + 0.1 * mean_norm;
  for (RowFacts& facts : facts_) {
    facts.image.norm += intercept_scale;
    facts.image.intercept += intercept_scale;
  }
  intercept_scale_ = intercept_scale;
}

void SDCA::advance(Index count) {
  if (position_ == 0 && objective_.design().intercept())
    x_.tail(imbalance_.size()) += intercept_scale_ * imbalance_;
  const IndexSpan order =
      IndexSpan(order_).subspan(position_, std::min(count, std::ssize(order_) - position_));
  objective_.design().visit([&](const auto& rows) { run(rows, order); });
  objective_.passes += 1.0 * order.size() / objective_.samples();
  updates += std::ssize(order);
  position_ += std::ssize(order);
  if (position_ == std::ssize(order_)) survey();
}

template <class View>
void SDCA::run(const View& rows, IndexSpan order) {
  const Index outputs = objective_.outputs();
  const Index entries = objective_.design().features() * outputs;
  const Index lookahead = objective_.design().lookahead();
  const bool has_intercept = objective_.design().intercept();
  const double share = 1.0 / objective_.samples();
  double* const x = x_.data();
  Vector prediction(outputs);
  Vector change(outputs);
  Prefetcher ahead;
  for (Index position = 0; position < std::ssize(order); ++position) {
    if (position % 4096 == 0) checkpoint();
    ahead.finish();
    ahead = upcoming(rows, order, position, lookahead);
    if (position + lookahead < std::ssize(order)) {
      __builtin_prefetch(&facts_[order[position + lookahead]]);
      Prefetcher(DenseRow<double>{&duals_[order[position + lookahead] * outputs], outputs})
          .finish();
    }
    const Index i = order[position];
    const RowFacts& facts = facts_[i];
    double* const dual = &duals_[i * outputs];
    dot(rows[i], x, outputs, prediction.data(), ahead);
    for (Index k = 0; k < outputs && has_intercept; ++k) prediction[k] += x[entries + k];
    objective_.add_offsets({i, i + 1}, prediction.data());
    const double weight = share * facts.weight;
    loss_.dual_step(facts.target, prediction.data(), weight * facts.image.norm, dual,
                    change.data());
    if (outputs == 1 && change[0] == 0) continue;
    for (Index k = 0; k < outputs; ++k) {
      dual[k] += change[k];
      change[k] *= weight;
      if (has_intercept) x[entries + k] += change[k] * facts.image.intercept;
      imbalance_[k] += change[k];
    }
    metric_.add(rows[i], change.data(), outputs, x, ahead);
  }
}

void SDCA::survey() {
  const Index outputs = objective_.outputs();
  Vector row_gaps(objective_.samples());
  const auto visitor = [&](Range rows, double* predictions) {
    objective_.add_offsets(rows, predictions);
    for (Index i = rows.begin; i < rows.end; ++i) {
      row_gaps[i] = objective_.weight(i) *
                    loss_.fenchel_gap(facts_[i].target, predictions + (i - rows.begin) * outputs,
                                      &duals_[i * outputs]);
    }
    Vector slopes(rows.size() * outputs);
    return Sums(objective_.score(rows, predictions, slopes.data()),
                row_gaps.segment(rows.begin, rows.size()).sum());
  };
  const Sums sums = objective_.design().sweep(&x_, outputs, visitor, nullptr);
  ++objective_.passes;
  value = sums[0] + 0.5 * objective_.l2_product(x_, x_);
  // The imbalance adds its product with the intercept's error, which the gap in turn limits.
  const double excess = 0.5 * intercept_reach_ * imbalance_.squaredNorm();
  const double previous = gap;
  gap = square(std::sqrt(excess) + std::sqrt(excess + std::max(sums[1], 0.0)));
  // The intercept can swing for ever between two sets of rows that take turns to be left out.
  const bool is_swinging = excess > 0 && gap > 0.7 * previous;
  // It also unsettles every row as it moves, so fewer are left out.
  const double negligible = objective_.intercept() ? 0.001 : 0.01;
  plan_sweeps(row_gaps, is_swinging ? 0 : negligible);
}

// Rows that hold a `negligible` share of the mean gap are left out,
// and those that hold much of it come more often.
void SDCA::plan_sweeps(const Vector& row_gaps, double negligible) {
  constexpr double kMostVisits = 30;
  constexpr int kMostSweeps = 8;
  const double mean = row_gaps.mean();
  Indices active;
  for (Index i = 0; i < row_gaps.size(); ++i) {
    const double share = mean > 0 && mean < kInfinity ? row_gaps[i] / mean : 1;
    // The gap of a row just visited is 0 or not as rounding has it, which must decide nothing.
    const bool is_held =
        negligible == 0 && !as_table(duals_, objective_.outputs()).row(i).isZero(0);
    if (share > negligible || is_held)
      active.insert(active.end(), static_cast<std::size_t>(std::min(1 + share / 10, kMostVisits)),
                    i);
  }
  // Sweep often enough that the surveys are the smaller cost.
  order_.clear();
  position_ = 0;
  for (int sweep = 0; sweep < kMostSweeps && std::ssize(order_) < 0.9 * row_gaps.size(); ++sweep) {
    random_.shuffle(active);
    order_.insert(order_.end(), active.begin(), active.end());
  }
}

}  // namespace sgfast
