// Stochastic gradient on a linear model, at the cost of the batch's stored entries:
//   x <- shrink(x - a inverse(M) (mean_i s_i loss'_i a_i + l2 x)),
// where M is a RowMetric and `shrink` is the proximal step of l1.
//
// The penalty touches every feature, so it is paid in one of two ways. If it is a uniform l2, the
// weights are held as scale * v and only `scale` decays, while sparse rows pay l1 for their own
// features. That is exact. Otherwise it is settled every `period` updates, which is exact for a
// period of 1.
//
// Invariant: reading x settles a copy, so that watching a run does not change it.
#pragma once

#include <optional>

#include "problems/row_metric.hpp"
#include "solvers/owed_cuts.hpp"

namespace sgfast {

class RowGradient final : public StochasticSolver {
 public:
  // `coherence` in [0, 1] is how far the rows of a batch push the same way;
  // the guard allows for it.
  RowGradient(LinearObjective& objective, StochasticState& state, Sampler sampler,
              StochasticOptions options, RowMetric metric, Index period, double coherence);

  void advance(std::span<const double> steps, IndexSpan batch_sizes) override;
  bool is_lazy() const { return period_ == 0; }

 private:
  template <bool kSimplest, class View>
  void run(const View& rows, std::span<const double> steps, IndexSpan batch_sizes, IndexSpan order);

  void pay_debts(StochasticState& state) const override;
  template <class OfFeature>
  void shrink(StochasticState& state, double weight, OfFeature shrinkage_of) const;
  // One update's l2, unless that is deferred.
  void decay_weights(double step);
  [[gnu::always_inline]] void end_update(double step);
  void fold_scale(StochasticState& state) const;
  void settle(StochasticState& state) const;

  LinearObjective& objective_;
  RowMetric metric_;
  std::vector<RowFacts> facts_;
  Index period_;  // 0 when the running scale covers the penalty.
  double coherence_;
  Vector decay_;      // Of each feature, for a unit step.
  Vector threshold_;  // Likewise, for l1.
  Vector amounts_;

  std::optional<OwedCuts> cuts_;  // On v.
  double scale_ = 1;
  double scale_sum_ = 0;  // The iterates' sum is weighted_sum + scale_sum_ * v.
  double owed_step_ = 0;
  Index owed_updates_ = 0;
};

}  // namespace sgfast
