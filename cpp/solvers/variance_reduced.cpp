#include "solvers/variance_reduced.hpp"

#include "base/parallel.hpp"

namespace sgfast {

VarianceReduced::VarianceReduced(LinearObjective& objective, const Vector& x0, RowMetric metric,
                                 bool renews_on_visit, std::uint64_t seed)
    : objective_(objective),
      metric_(std::move(metric)),
      renews_on_visit_(renews_on_visit),
      random_(seed),
      x_(x0) {
  plan_visits();
}

void VarianceReduced::plan_visits() {
  const Design& design = objective_.design();
  const std::vector<RowFacts> facts = row_facts(objective_, metric_);
  Vector smoothness = objective_.safe_curvatures(objective_.predictions(x_));
  for (Index i = 0; i < design.rows(); ++i) smoothness[i] *= facts[i].image.norm;
  const double mean = smoothness.mean();
  Vector counts = Vector::Ones(design.rows());
  if (mean > 0 && std::isfinite(mean)) counts = (smoothness / mean).array().round().max(1.0);
  for (Index i = 0; i < design.rows(); ++i)
    visits_.insert(visits_.end(), static_cast<std::size_t>(counts[i]), i);

  const Vector chances = counts / counts.sum();
  boosts_ = objective_.weights().cwiseQuotient(chances);
  smoothness_ = smoothness.cwiseQuotient(chances).maxCoeff();
  const ColumnMoments touched = column_moments(design, chances);
  rarity_ = (touched.stored.array() > 0).select(touched.total / touched.stored.array(), 0);
  for (Index j = 0; j < design.features(); ++j) {
    const bool is_penalised = objective_.l2()[j] + objective_.l1()[j] > 0;
    if (rarity_[j] == 0 && is_penalised) as_table(x_, objective_.outputs()).row(j).setZero();
  }
  objective_.passes += 3;
}

void VarianceReduced::renew_all() {
  const Index outputs = objective_.outputs();
  slopes_.resize(objective_.samples() * outputs);
  const auto visitor = [&](Range rows, double* values) {
    Vector unused(rows.size());
    double* const slopes = slopes_.data() + rows.begin * outputs;
    objective_.add_offsets(rows, values);
    objective_.loss().evaluate({rows.size(), objective_.data().target + rows.begin, values},
                               unused.data(), slopes);
    std::copy_n(slopes, rows.size() * outputs, values);
    objective_.weigh(rows, outputs, values);
    return Sums(0, 0);
  };
  objective_.design().sweep(&x_, outputs, visitor, &mean_gradient_);
  if (metric_.is_shifted()) {
    as_table(mean_gradient_, outputs).topRows(rarity_.size()).noalias() -=
        metric_.shift() * mean_gradient_.tail(outputs).transpose();
  }
  ++objective_.passes;
}

void VarianceReduced::advance(Index count, double step) {
  while (count > 0 && !diverged) {
    const Index position = updates % epoch_length();
    if (position == 0) {
      random_.shuffle(visits_);
      if (updates == 0 || !renews_on_visit_) renew_all();
    }
    const IndexSpan order =
        IndexSpan(visits_).subspan(position, std::min(count, epoch_length() - position));
    objective_.design().visit([&](const auto& rows) { run(rows, order, step); });
    objective_.passes += 1.0 * order.size() / objective_.samples();
    count -= std::ssize(order);
  }
}

template <class View>
void VarianceReduced::run(const View& rows, IndexSpan order, double step) {
  const Index outputs = objective_.outputs();
  const Index features = rarity_.size();
  const Index lookahead = objective_.design().lookahead();
  const bool has_intercept = objective_.design().intercept();
  double* const x = x_.data();
  double* const mean = mean_gradient_.data();

  // Each feature's constants, apart for vector loads from dense rows.
  const Eigen::ArrayXd rate = step * metric_.scale().head(features);
  const Eigen::ArrayXd mean_rate = rate * rarity_.array();
  const Eigen::ArrayXd threshold = mean_rate * objective_.l1().head(features).array();
  const Eigen::ArrayXd shrinkage = 1 / (1 + mean_rate * objective_.l2().head(features).array());
  const double* const shift = metric_.shift().data();

  Vector prediction(outputs);
  Vector slope(outputs);
  for (Index position = 0; position < std::ssize(order); ++position) {
    Prefetcher ahead = upcoming(rows, order, position, lookahead);
    const Index i = order[position];
    const auto row = rows[i];
    dot(row, x, outputs, prediction.data(), ahead);
    ahead.finish();
    for (Index k = 0; k < outputs && has_intercept; ++k) prediction[k] += x[features * outputs + k];
    objective_.add_offsets({i, i + 1}, prediction.data());
    objective_.loss().sample(objective_.data().target[i], prediction.data(), slope.data());
    for (Index k = 0; k < outputs; ++k) {
      if (!(std::abs(prediction[k]) + step * std::abs(slope[k]) < kBlownUp)) diverged = true;
    }
    if (diverged) return;

    const auto update_output = [&](Index k, auto stride) {
      const double surprise = slope[k] - slopes_[i * stride + k];
      const double amount = boosts_[i] * surprise;
      const double renewal = renews_on_visit_ ? objective_.weight(i) * surprise : 0;
      if (renews_on_visit_) slopes_[i * stride + k] = slope[k];
      double moved = 0;
#pragma omp simd reduction(+ : moved) if (simd : !View::kSparse)
      for (Index n = 0; n < row.size; ++n) {
        const Index j = row.column(n);
        const Index at = j * stride + k;
        const double entry = row.value(n) - shift[j];
        const double stepped = x[at] - rate[j] * amount * entry - mean_rate[j] * mean[at];
        const double next = shrinkage[j] * soft_threshold(stepped, threshold[j]);
        moved += shift[j] * (next - x[at]);
        x[at] = next;
        mean[at] += renewal * entry;
      }
      if (!has_intercept) return;
      const Index at = features * stride + k;
      x[at] -= step * metric_.intercept_scale() * (amount + mean[at]) + moved;
      mean[at] += renewal;
    };
    if (outputs == 1) {
      update_output(0, std::integral_constant<Index, 1>());
    } else {
      for (Index k = 0; k < outputs; ++k) update_output(k, outputs);
    }
    ++updates;
  }
}

}  // namespace sgfast
