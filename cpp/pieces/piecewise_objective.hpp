// A linear model whose rows can be reached only through rounds.
//
// It keeps nothing for each row. To save rounds, an evaluation also brings back the sums for the
// preconditioner that the solver is likely to ask for next.
#pragma once

#include "pieces/round.hpp"

namespace sgfast {

// What a round brought back about the curvature at x.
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
  PiecewiseObjective(Round round, const ColumnMoments& moments, bool intercept,
                     std::shared_ptr<const Loss> loss);

  void evaluate(Point& point) override;
  std::unique_ptr<Line> line(const Point& from, const Vector& direction) override;
  std::shared_ptr<Curvature> curvature(const Point& point, double fraction) override;
  const ColumnMoments& moments() override { return moments_; }
  double mean_curvature(const Vector& x) override;

  // Says which approximation the solver will ask for first, and whether at every point. While the
  // curvature still changes fast, a `fraction` of the rows may stand in for all.
  void expect(Approximation kind, bool always, double fraction);

  Reply ask(const Question& question);
  // Fills in `point`, at from + step * direction, and returns the value's rise and slope there.
  Trial evaluate_along(const Vector& from, const Vector& direction, double step, bool may_foresee,
                       Point& point);

  HessianPlan plan_for(Approximation kind, double damping) const;
  HessianPlan factor_plan(const Indices& features, double damping) const;
  // The sums at x, from the latest evaluation if it foresaw them. x becomes the anchor.
  std::vector<CentredSums> hessian_sums(const Vector& x, const HessianPlan& plan);
  // Those that the latest evaluation drew from a sample of the rows, if it did so at x.
  std::vector<CentredSums> sampled_sums(const Vector& x, HessianPlan plan);
  double drift(const Vector& x, const Vector& anchor) const;
  // The anchor has gone wrong in some direction, which its drift, a mean over the rows, may hide.
  void distrust_anchor() { is_anchor_poor_ = true; }

  bool single_precision = true;  // Until a factor has needed more.
  Range eliminated;              // From the factors of one output; see eliminable_features.

 private:
  HessianPlan foreseen_plan() const;
  bool is_whole(const HessianPlan& plan) const;
  std::vector<CentredSums> sums_at(const Vector& x, const HessianPlan& plan);

  Round round_;
  ColumnMoments moments_;
  HessianPlan expected_;
  bool expects_always_ = false;
  double early_fraction_ = 1;
  Vector anchor_;  // Where the latest preconditioner was built.
  bool is_anchor_poor_ = false;
  double recent_drift_ = kInfinity;
  Evaluation latest_;
};

}  // namespace sgfast
