#include "solvers/sdca.hpp"

#include "base/parallel.hpp"

namespace sgfast {
namespace {

constexpr double kOverRelaxation = 1.6;  // Anything below 2 still ascends.

// Under a stronger penalty it is the loss that limits a dual step. Under a weaker one, the ties'
// part of the duality gap would never become small.
bool needs_tether(double weakness) { return weakness > 3 && weakness < 1e9; }

}  // namespace

SDCA::SDCA(LinearObjective& objective, const Vector& x0, std::uint64_t seed)
    : objective_(objective),
      loss_(dynamic_cast<const DualLoss&>(objective.loss())),
      tether_(objective),
      metric_(tether_.metric()),
      lanes_{{.x = Vector::Zero(x0.size()), .imbalance = Vector::Zero(objective.outputs())}},
      duals_(Vector::Zero(objective.samples() * objective.outputs())),
      row_gaps_(Vector::Zero(objective.samples())),
      priorities_(objective.samples(), seed),
      next_balance_(3 * objective.samples()) {
  class_reach_.setZero(objective.outputs());
  measure_rows();
  if (objective.intercept()) {
    lanes_[0].x.tail(objective.outputs()) = x0.tail(objective.outputs());
    intercept_reach_ = mean_norm_ + 100;
  }
  const Vector origin = Vector::Zero(objective.outputs());
  Vector slopes(origin.size());
  const double curvature = loss_.sample(facts_[0].target, origin.data(), slopes.data());
  const double weakness = curvature * mean_norm_ / duals_.size();
  if (needs_tether(weakness) && tether_.attach(lanes_[0].x)) adopt_metric();
}

void SDCA::adopt_metric() {
  metric_ = tether_.metric();
  measure_rows();
}

void SDCA::measure_rows() {
  facts_ = row_facts(objective_, metric_);
  ++objective_.passes;
  mean_norm_ = intercept_scale_ = 0;
  for (const RowFacts& facts : facts_)
    mean_norm_ += facts.weight * facts.image.norm / objective_.samples();
  if (objective_.intercept()) scale_intercept();
}

// Large enough for the multiplier to settle quickly, and small beside the rows' own norms.
void SDCA::scale_intercept() {
  const double scale =
      5 + 0.1 * std::min(mean_norm_, 10.0 * objective_.samples()) + intercept_share_ * mean_norm_;
  const double rise = scale - std::exchange(intercept_scale_, scale);
  for (RowFacts& facts : facts_) {
    facts.image.norm += kOverRelaxation * rise;  // Its own part is not over-relaxed.
    facts.image.intercept += rise;
  }
}

void SDCA::advance(Index count, Tolerance tolerance) {
  if (round_.empty()) begin_round();
  while (count > 0 && !round_.empty()) {
    const IndexSpan order = round_.front().rows;
    const int lanes = round_.front().lanes;
    const Range todo{position_, position_ + std::min(count, std::ssize(order) - position_)};
    // The lanes count as taking turns, so that a run can pause after any update.
    parallel(lanes, [&](int lane) {
      const Range mine{(todo.begin + lane) / lanes, (todo.end + lane) / lanes};
      const IndexSpan part =
          order.subspan(lane * (order.size() / 2), (order.size() + lane) / lanes);
      visit_rows(part, mine, lanes_[lane], lanes);
    });
    objective_.passes += 1.0 * todo.size() / objective_.samples();
    updates += todo.size();
    count -= todo.size();
    position_ = todo.end;
    if (position_ == std::ssize(order)) end_stretch();
  }
  if (round_.empty()) end_round(tolerance);
}

void SDCA::begin_round() {
  const Design& design = objective_.design();
  // Whole steps of the centre are quickest, but with few rows in play they can swing for ever.
  const double step = surveyed_updates_ == 0 ? 1 : 0.6;
  if (design.intercept())
    lanes_[0].x.tail(objective_.outputs()) += step * intercept_scale_ * lanes_[0].imbalance;
  noted_gap_ = row_gaps_.sum();
  follow_tether();
  auto [focus, sweep] = priorities_.next_round(row_gaps_);

  // Lanes are joined as often as that stays a small part of the work.
  const double work = design.work() * sweep.size() / design.rows();
  const double joining = design.features() + 2e4;
  const bool is_shared = threads_for(work - design.features()) > 1;
  const int stretches = is_shared ? 1 + static_cast<int>(work / (5 * joining)) : 1;
  round_.push_back({std::move(focus), 1});
  for (int k = 0; k < stretches; ++k) {
    const Range part = share(std::ssize(sweep), k, stretches);
    round_.push_back({{sweep.begin() + part.begin, sweep.begin() + part.end}, is_shared ? 2 : 1});
  }
  // Planning looks at every row, so a short sweep is repeated.
  const double repeats = std::min(16 * design.rows() / work, 8.0);
  for (int k = 1; k < repeats && std::ssize(sweep) < design.rows() && !is_shared; ++k)
    round_.push_back({priorities_.to_visit(sweep), 1});
}

// It is balanced ever more rarely, so that it cannot keep the run from settling.
void SDCA::follow_tether() {
  const double effort = std::exchange(lanes_[0].effort, 0) + std::exchange(lanes_[1].effort, 0);
  if (updates >= next_balance_) {
    const double rows_gap = std::max(noted_gap_, 0.0);  // Rounding can take it below.
    const double intercept_strain = intercept_scale_ * lanes_[0].imbalance.squaredNorm();
    if (intercept_strain > 0.3 * effort && intercept_share_ < 1) {
      intercept_share_ *= 4;
      scale_intercept();
    }
    if (tether_.balance(rows_gap, effort, lanes_[0].x)) adopt_metric();
    next_balance_ = updates + updates / 8 + 2 * objective_.samples();
  }
  tether_.follow(lanes_[0].x);
}

// The second lane starts each shared stretch as a copy of the first.
void SDCA::end_stretch() {
  const bool was_shared = round_.front().lanes > 1;
  round_.pop_front();
  position_ = 0;
  const bool will_share = !round_.empty() && round_.front().lanes > 1;
  if (!was_shared && !will_share) return;
  for (Vector Lane::* const part : {&Lane::x, &Lane::imbalance}) {
    Vector& first = lanes_[0].*part;
    Vector& second = lanes_[1].*part;
    second.resize(first.size());
    parallel_ranges(first.size(), first.size(), [&](Range mine) {
      auto kept = first.segment(mine.begin, mine.size());
      auto copy = second.segment(mine.begin, mine.size());
      if (was_shared) kept = (kept + copy) / 2;
      if (will_share) copy = kept;
    });
  }
}

// The rows' gaps are about a round old, so they have fallen further.
void SDCA::end_round(Tolerance tolerance) {
  constexpr Index kMostPasses = 8;  // Between surveys.
  const double noted = row_gaps_.sum();
  const double fall = noted < noted_gap_ ? std::pow(noted / noted_gap_, 0.8) : 1;
  // While its duals are 0, a row's gap is its loss.
  if (rough_value_ == 0) rough_value_ = noted;
  const bool is_promising = with_intercept_error(noted * fall + tether_.gap(lanes_[0].x),
                                                 lanes_[0].imbalance) <= tolerance.at(rough_value_);
  if (is_promising || updates - surveyed_updates_ >= kMostPasses * objective_.samples()) survey();
}

void SDCA::visit_rows(IndexSpan order, Range todo, Lane& lane, int lanes) {
  const Design& design = objective_.design();
  const auto weights = RowMatrix::Map(lane.x.data(), design.features(), objective_.outputs());
  if (BundledWalk::suits(design, objective_.outputs(), order)) {
    if (todo.begin == 0 || !lane.bundles) lane.bundles.emplace(design, order, metric_, weights);
    return run<BundledWalk&>(*lane.bundles, order, todo, lane, lanes);
  }
  design.visit([&](const auto& rows) {
    run(RowWalk(rows, order, metric_, weights, design.lookahead()), order, todo, lane, lanes);
  });
}

template <class Walk>
void SDCA::run(Walk walk, IndexSpan order, Range todo, Lane& lane, int lanes) {
  const Index outputs = objective_.outputs();
  const Index entries = objective_.design().features() * outputs;
  const Index lookahead = objective_.design().lookahead();
  const bool has_intercept = objective_.design().intercept();
  const double share = 1.0 / objective_.samples();
  double* const x = lane.x.data();
  Vector prediction(outputs);
  Vector change(outputs);
  Vector imbalance = lane.imbalance;  // The lanes' own may share a cache line.
  double effort = lane.effort;
  for (Index position = todo.begin; position < todo.end; ++position) {
    if (position % 4096 == 0) checkpoint();
    walk.multiply(position, prediction.data());
    if (position + lookahead < std::ssize(order)) {
      const Index next = order[position + lookahead];
      __builtin_prefetch(&facts_[next]);
      __builtin_prefetch(&row_gaps_[next], 1);
      Prefetcher(DenseRow<double>{&duals_[next * outputs], outputs}).finish();
    }
    const Index i = order[position];
    const RowFacts& facts = facts_[i];
    double* const dual = &duals_[i * outputs];
    for (Index k = 0; k < outputs && has_intercept; ++k) prediction[k] += x[entries + k];
    objective_.add_offsets({i, i + 1}, prediction.data());
    const double weight = share * facts.weight;
    const double leverage = lanes * weight * facts.image.norm * (1 / kOverRelaxation);
    row_gaps_[i] =
        weight * loss_.dual_step(facts.target, prediction.data(), leverage, dual, change.data());
    if (outputs == 1 && change[0] == 0) continue;
    for (Index k = 0; k < outputs; ++k) {
      dual[k] += change[k];
      effort += weight * leverage * square(change[k]);
      change[k] *= lanes * weight;
      if (has_intercept) x[entries + k] += change[k] * facts.image.intercept;
      imbalance[k] += change[k];
    }
    walk.add(position, change.data());
  }
  walk.pause();
  lane.imbalance = imbalance;
  lane.effort = effort;
}

Vector SDCA::joined(Vector Lane::* part) const {
  if (round_.empty() || round_.front().lanes == 1) return lanes_[0].*part;
  return (lanes_[0].*part + lanes_[1].*part) / 2;
}

void SDCA::survey() {
  const Index outputs = objective_.outputs();
  const auto visitor = [&](Range rows, double* predictions) {
    objective_.add_offsets(rows, predictions);
    for (Index i = rows.begin; i < rows.end; ++i) {
      row_gaps_[i] = objective_.weight(i) *
                     loss_.fenchel_gap(facts_[i].target, predictions + (i - rows.begin) * outputs,
                                       &duals_[i * outputs]);
    }
    Vector slopes(rows.size() * outputs);
    return Sums(objective_.score(rows, predictions, slopes.data()),
                row_gaps_.segment(rows.begin, rows.size()).sum());
  };
  const Vector weights = x();
  const Sums sums = objective_.design().sweep(&weights, outputs, visitor, nullptr);
  ++objective_.passes;
  rough_value_ = value = sums[0] + 0.5 * objective_.l2_product(weights, weights);
  if (objective_.intercept() && !loss_.is_quadratic()) {
    const Vector masses = as_table(duals_, outputs).cwiseAbs().transpose() * objective_.weights();
    class_reach_ = (masses.array() > 0).select(4 / masses.array(), 0);
  }
  gap =
      with_intercept_error(std::max(sums[1], 0.0) + tether_.gap(weights), joined(&Lane::imbalance));
  surveyed_updates_ = updates;
  priorities_.note_check(row_gaps_);
}

// The imbalance adds its product with the intercept's error, which the gap in turn limits.
double SDCA::with_intercept_error(double rows_gap, const Vector& imbalance) const {
  const double excess =
      0.5 * (class_reach_.max(intercept_reach_) * imbalance.array().square()).sum();
  return square(std::sqrt(excess) + std::sqrt(excess + rows_gap));
}

}  // namespace sgfast
