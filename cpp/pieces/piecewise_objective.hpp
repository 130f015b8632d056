// A linear model whose rows can be reached only through rounds.
//
// It keeps nothing for each row. To save rounds, an evaluation also brings back the sums for the
// preconditioner that the solver is likely to ask for next.
#pragma once

#include "pieces/round.hpp"

namespace sgfast {

struct Evaluation {
  Vector x;
  Vector anchor;
  double drift = kInfinity;  // Since `anchor`.
  HessianPlan plan;
  std::vector<CentredSums> sums;
};

class PiecewiseObjective final : public LinearForm {
 public:
  // `moments` are those of the features under weights of any total.
  PiecewiseObjective(Round round, ColumnMoments moments, bool intercept,
                     std::shared_ptr<const Loss> loss);

  void evaluate(Point& point) override;
  std::unique_ptr<Line> line(const Point& from, const Vector& direction) override;
  std::shared_ptr<Curvature> curvature(const Point& point, double fraction) override;
  const ColumnMoments& moments() override { return moments_; }
  double mean_curvature(const Vector& x) override;

  // Says which approximation the solver will ask for first, and whether at every point.
  void expect(Approximation kind, bool always);

  Reply ask(const Question& question);
  // Fills in `point`, at from + step * direction, and returns the value's rise and slope there.
  Trial evaluate_along(const Vector& from, const Vector& direction, double step, bool may_foresee,
                       Point& point);

  HessianPlan plan_for(Approximation kind, double damping) const;
  HessianPlan factor_plan(const Indices& features, double damping) const;
  // The sums at x, from the latest evaluation if it foresaw them. x becomes the anchor.
  std::vector<CentredSums> hessian_sums(const Vector& x, const HessianPlan& plan);
  double drift(const Vector& x, const Vector& anchor) const;

  bool single_precision = true;  // Until a factor has needed more.

 private:
  HessianPlan foreseen_plan() const;
  bool is_whole(const HessianPlan& plan) const;
  std::vector<CentredSums> sums_at(const Vector& x, const HessianPlan& plan);

  Round round_;
  ColumnMoments moments_;
  HessianPlan expected_;
  bool expects_always_ = false;
  Vector anchor_;
  double recent_drift_ = kInfinity;
  Evaluation latest_;
};

}  // namespace sgfast
