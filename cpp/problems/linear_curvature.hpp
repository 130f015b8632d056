// The Hessian of a linear model, A' D A + diag(l2), held as the rows' curvatures D.
#pragma once

#include "data/gram.hpp"
#include "problems/linear_objective.hpp"
#include "problems/linear_preconditioners.hpp"
#include "problems/row_sample.hpp"

namespace sgfast {

class LinearCurvature final : public Curvature {
 public:
  LinearCurvature(LinearObjective& objective, const Vector& predictions, double fraction = 1);

  void multiply(const Vector& v, Vector& result) override;
  Matrix matrix() override;
  PreconditionerPtr approximate(Approximation kind, double damping) override;
  double drift(const Curvature& earlier) const override;
  std::optional<double> sampled_drift(const Point& later) const override;
  double kept_across_kinks(const Point& point, double gap,
                           const Preconditioner& of_this) const override;

  // The curvature of one prediction that is missing from half of what it was at `anchor`, doubled.
  double lost_since(const LinearCurvature& anchor, Index k) const;
  // See Line::curvature_kept.
  double kept_of(const LinearCurvature& anchor, const Preconditioner& of_anchor) const;

  const Vector& diagonal() const { return diagonal_; }
  // The size of each row's weighted curvature in one output, or its mean over all of them.
  Vector row_weights(Index output, double damping) const;
  Vector mean_row_weights(double damping) const;

  // With several outputs: the loss's p, and A' D A among a frame's columns.
  const Vector& probabilities() const;
  Matrix coupled_gram(const Frame& frame) const;
  // The weighted sum of p p'.
  Matrix class_ties() const;
  // Whether all rows have the same predictions, as at the usual start. The classes' blocks are then
  // multiples of one matrix.
  bool is_constant() const;

 private:
  // See diagonal_preconditioner.
  PreconditionerPtr diagonal_of(const ColumnMoments& moments, double damping, double share);
  Design probability_rows() const;
  // For each class, the first whose block is so near its own that they may share a factor.
  Indices alike_classes() const;
  std::vector<ClassFactors::Group> group_factors(const Indices& features, Range eliminated);
  const Vector& safe_curvatures() const;
  Vector damped(Vector weights, double damping) const;

  LinearObjective& objective_;
  Vector predictions_;
  Vector diagonal_;  // Of D, for each prediction.
  // These two are computed when first asked for.
  mutable Vector probabilities_;
  mutable Vector safe_;
  Vector l2_;
  std::optional<RowSample> subsample_;
  bool has_multiplied_ = false;
};

// Leaves out rows whose `weights` add up to a trifle beside the penalty, if at most `most` remain.
// The Hessian of those is never above the whole one, so a gap that it confirms still holds.
std::optional<RowSample> curved_rows(LinearObjective& objective, const Vector& weights,
                                     double most);

}  // namespace sgfast
