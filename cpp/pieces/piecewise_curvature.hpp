// The Hessian of a PiecewiseObjective. It holds only the point, and asks for all else in rounds.
#pragma once

#include "pieces/piecewise_objective.hpp"
#include "problems/hessian_builder.hpp"

namespace sgfast {

class PiecewiseCurvature final : public Curvature {
 public:
  PiecewiseCurvature(PiecewiseObjective& objective, Vector x)
      : Curvature(objective.size()), objective_(objective), x_(std::move(x)), l2_(objective.l2()) {}

  void multiply(const Vector& v, Vector& result) override;
  Matrix matrix() override;
  // A round reads every row anyway, so a "sampled" factor uses them all, one output at a time.
  PreconditionerPtr approximate(Approximation kind, double damping) override;
  double drift(const Curvature& earlier) const override;
  double kept_across_kinks(const Point& point, double gap,
                           const Preconditioner& of_this) const override;

  // Among some features, and all the outputs. With several of those it is not yet factored.
  CentredHessian centred_hessian(HessianPlan plan) const;
  // See Line::curvature_kept.
  double kept_at(const Vector& there, const Preconditioner& of_this, double gap = 0) const;

 private:
  Question question(Question::Topic topic) const;
  Factors block_factors(HessianPlan plan) const;
  CentredHessian factored(CentredSums sums, const HessianPlan& plan) const;
  double largest_share_lost(Question lost, const Preconditioner& factor) const;

  PiecewiseObjective& objective_;
  Vector x_;
  Vector l2_;
};

}  // namespace sgfast
