#include "pieces/piecewise_objective.hpp"

#include "pieces/piecewise_curvature.hpp"

namespace sgfast {
namespace {

// Every trial is a round, and brings the gradient with it in case it is accepted.
class PiecewiseLine final : public Line {
 public:
  PiecewiseLine(PiecewiseObjective& objective, const Point& from, const Vector& direction)
      : objective_(objective), from_(from), direction_(direction) {}

  Trial at(double step) override {
    // A search that is still going after two trials may take many more.
    Trial trial = objective_.evaluate_along(from_.x, direction_, step, ++trials_ <= 2, latest_);
    trial.value += from_.value;
    step_ = step;
    return trial;
  }

  void move(double step, Point& to) override {
    if (step != step_) objective_.evaluate_along(from_.x, direction_, step, true, latest_);
    to = std::move(latest_);
  }

  double curvature_kept(double step, const Curvature& anchor,
                        const Preconditioner& of_anchor) override {
    return static_cast<const PiecewiseCurvature&>(anchor).kept_at(from_.x + step * direction_,
                                                                  of_anchor);
  }

 private:
  PiecewiseObjective& objective_;
  const Point& from_;
  const Vector& direction_;
  Point latest_;
  double step_ = 0;
  int trials_ = 0;
};

bool is_same(const Vector& a, const Vector& b) { return a.size() == b.size() && a == b; }

}  // namespace

PiecewiseObjective::PiecewiseObjective(Round round, const ColumnMoments& moments, bool intercept,
                                       std::shared_ptr<const Loss> loss)
    : LinearForm(moments.mean.size(), intercept, std::move(loss)),
      round_(std::move(round)),
      moments_{1, moments.mean, moments.spread / moments.total, moments.stored / moments.total} {
  // A quadratic loss has one Hessian, which may as well be good to the last digit.
  single_precision = !loss_->is_quadratic();
}

void PiecewiseObjective::evaluate(Point& point) {
  evaluate_along(Vector(point.x), {}, 0, true, point);
}

std::unique_ptr<Line> PiecewiseObjective::line(const Point& from, const Vector& direction) {
  return std::make_unique<PiecewiseLine>(*this, from, direction);
}

std::shared_ptr<Curvature> PiecewiseObjective::curvature(const Point& point, double /*fraction*/) {
  return std::make_shared<PiecewiseCurvature>(*this, point.x);
}

double PiecewiseObjective::mean_curvature(const Vector& x) {
  return sums_at(x, plan_for(Approximation::kDiagonal, 1))[0].moments.total;
}

void PiecewiseObjective::expect(Approximation kind, bool always, double fraction) {
  expected_ = plan_for(kind, initial_damping());
  expects_always_ = always;
  early_fraction_ = fraction;
}

Reply PiecewiseObjective::ask(const Question& question) {
  ++passes;
  return round_(question);
}

Trial PiecewiseObjective::evaluate_along(const Vector& from, const Vector& direction, double step,
                                         bool may_foresee, Point& point) {
  Question question;
  question.x = from;
  question.direction = direction;
  question.step = step;
  if (!loss().is_quadratic()) question.anchor = anchor_;
  if (may_foresee) question.hessian = foreseen_plan();
  latest_ = {};
  Reply reply = ask(question);

  const Vector move = direction.size() > 0 ? step * direction : Vector::Zero(size()).eval();
  point.x = from + move;
  point.value = reply.scalars[Reply::kValue] + 0.5 * l2_product(point.x, point.x);
  point.gradient = std::move(reply.vector);
  add_l2_product(point.x, point.gradient);

  const double change = reply.scalars[Reply::kChange];
  latest_ = {point.x, anchor_, change == 0 ? 0 : change / reply.scalars[Reply::kCurvature],
             std::move(question.hessian), std::move(reply.sums)};
  if (anchor_.size() > 0 && std::isfinite(point.value)) recent_drift_ = latest_.drift;
  if (direction.size() == 0) return {0, 0, 0};
  return {step, reply.scalars[Reply::kRise] + l2_product(from + 0.5 * move, move),
          reply.scalars[Reply::kSlope] + l2_product(point.x, direction)};
}

// A guess that misses costs a round, and one that is not used costs the arithmetic.
HessianPlan PiecewiseObjective::foreseen_plan() const {
  using enum HessianPlan::Form;
  constexpr double kFastDrift = 0.4;
  constexpr double kSlowDrift = 0.15;
  // The next damping is not known, and a quadratic loss keeps its first Hessian.
  if (anchor_.size() > 0 && (expected_.damping > 0 || loss().is_quadratic())) return {};
  HessianPlan plan = expected_;
  if (recent_drift_ > kFastDrift) {
    if (plan.form == kBlocks && !loss().is_quadratic()) plan.fraction = early_fraction_;
    return plan;
  }
  const bool is_likely = expects_always_ || is_anchor_poor_ || plan.form == kDiagonal ||
                         (is_whole(plan) && recent_drift_ > kSlowDrift);
  return is_likely ? plan : HessianPlan();
}

bool PiecewiseObjective::is_whole(const HessianPlan& plan) const {
  return plan.form == (outputs() == 1 ? HessianPlan::Form::kBlocks : HessianPlan::Form::kCoupled);
}

HessianPlan PiecewiseObjective::plan_for(Approximation kind, double damping) const {
  using enum HessianPlan::Form;
  if (kind == Approximation::kNone) return {};
  if (kind == Approximation::kDiagonal) return {kDiagonal, {}, damping};
  const bool is_coupled = outputs() > 1 && kind != Approximation::kSampledFactor;
  const Range levels = is_coupled ? Range() : eliminated;
  HessianPlan plan = factor_plan(features_outside(levels, features()), damping);
  plan.eliminated = levels;
  if (!is_coupled) plan.form = kBlocks;
  return plan;
}

HessianPlan PiecewiseObjective::factor_plan(const Indices& features, double damping) const {
  using enum HessianPlan::Form;
  return {outputs() == 1 ? kBlocks : kCoupled, features, damping,
          single_precision && std::ssize(features) > kNarrowGram};
}

std::vector<CentredSums> PiecewiseObjective::hessian_sums(const Vector& x,
                                                          const HessianPlan& plan) {
  anchor_ = x;
  expected_ = plan;
  is_anchor_poor_ = false;
  if (is_same(latest_.x, x) && latest_.plan == plan) {
    latest_.plan = {};
    return std::move(latest_.sums);
  }
  return sums_at(x, plan);
}

std::vector<CentredSums> PiecewiseObjective::sampled_sums(const Vector& x, HessianPlan plan) {
  plan.fraction = early_fraction_;
  if (plan.fraction == 1 || !is_same(latest_.x, x) || latest_.plan != plan) return {};
  std::vector<CentredSums> sums = hessian_sums(x, plan);
  expected_.fraction = 1;
  is_anchor_poor_ = true;
  return sums;
}

std::vector<CentredSums> PiecewiseObjective::sums_at(const Vector& x, const HessianPlan& plan) {
  Question question;
  question.topic = Question::Topic::kHessian;
  question.x = x;
  question.hessian = plan;
  return ask(question).sums;
}

double PiecewiseObjective::drift(const Vector& x, const Vector& anchor) const {
  if (loss().is_quadratic() || x == anchor) return 0;
  if (is_anchor_poor_) return kInfinity;
  if (!is_same(latest_.x, x) || !is_same(latest_.anchor, anchor)) return kInfinity;
  // A factor whose sums are paid for is better than an old one, however small the drift.
  return latest_.plan.form > HessianPlan::Form::kDiagonal ? kInfinity : latest_.drift;
}

}  // namespace sgfast
