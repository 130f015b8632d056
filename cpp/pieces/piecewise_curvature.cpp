#include "pieces/piecewise_curvature.hpp"

#include "problems/dominant_columns.hpp"

namespace sgfast {
namespace {

// A factor from rows that may have missed some direction: good for a step, but not for a gap.
class ProvisionalFactor final : public Preconditioner {
 public:
  explicit ProvisionalFactor(PreconditionerPtr factor) : factor_(std::move(factor)) {}

  void apply(const Vector& gradient, Vector& result) const override {
    factor_->apply(gradient, result);
  }
  bool is_factor() const override { return true; }

 private:
  PreconditionerPtr factor_;
};

}  // namespace

Question PiecewiseCurvature::question(Question::Topic topic) const {
  Question result;
  result.topic = topic;
  result.x = x_;
  return result;
}

void PiecewiseCurvature::multiply(const Vector& v, Vector& result) {
  Question product = question(Question::Topic::kProduct);
  product.probe = v;
  result = objective_.ask(product).vector;
  objective_.add_l2_product(v, result);
}

Matrix PiecewiseCurvature::matrix() {
  Matrix hessian = objective_.ask(question(Question::Topic::kMatrix)).vector.reshaped(size_, size_);
  for (Index j = 0; j < size_; ++j) hessian(j, j) += l2_[j / objective_.outputs()];
  return hessian;
}

PreconditionerPtr PiecewiseCurvature::approximate(Approximation kind, double damping) {
  if (kind == Approximation::kNone) return std::make_shared<Preconditioner>();
  HessianPlan plan = objective_.plan_for(kind, damping);
  if (kind == Approximation::kDiagonal) {
    return diagonal_preconditioner(
        objective_, objective_.hessian_sums(x_, plan)[0].moments, 1, [&](const Indices& features) {
          return block_factors({HessianPlan::Form::kBlocks, features, damping});
        });
  }
  Factors factors;
  for (CentredSums& sums : objective_.sampled_sums(x_, plan)) {
    factors.push_back(factored(std::move(sums), plan).factor);
  }
  if (!factors.empty())
    return std::make_shared<ProvisionalFactor>(joined(objective_, std::move(factors)));
  if (objective_.outputs() > 1 && kind == Approximation::kExactFactor)
    return factor_coupled(centred_hessian(plan)).factor;
  return joined(objective_, block_factors(std::move(plan)));
}

Factors PiecewiseCurvature::block_factors(HessianPlan plan) const {
  if (objective_.outputs() == 1) return {centred_hessian(std::move(plan)).factor};
  Factors factors;
  for (CentredSums& sums : objective_.hessian_sums(x_, plan)) {
    const CentredHessian hessian = factored(std::move(sums), plan);
    if (needs_double_precision(hessian, hessian.factor->core.weakest())) {
      objective_.single_precision = plan.single_precision = false;
      return block_factors(std::move(plan));
    }
    factors.push_back(hessian.factor);
  }
  return factors;
}

CentredHessian PiecewiseCurvature::factored(CentredSums sums, const HessianPlan& plan) const {
  Frame frame{plan.features, std::move(sums.shift), plan.eliminated};
  const Vector sizes = hessian_sizes(objective_, sums.moments, plan.features, frame.shift);
  CentredHessian hessian = factor_gram(
      penalise_gram(objective_, sums.moments, std::move(frame),
                    {std::move(sums.gram), std::move(sums.border), {}}, sizes, sums.is_single));
  hessian.factor->cost = 4;  // A round of its own, and a heavy one.
  return hessian;
}

CentredHessian PiecewiseCurvature::centred_hessian(HessianPlan plan) const {
  CentredSums sums = std::move(objective_.hessian_sums(x_, plan)[0]);
  if (plan.form == HessianPlan::Form::kCoupled) {
    return penalise_coupled(objective_, sums.moments, {plan.features, std::move(sums.shift), {}},
                            all_coordinates(objective_, plan.features), std::move(sums.gram),
                            plan.damping);
  }
  CentredHessian hessian = factored(std::move(sums), plan);
  const Factor::Direction weakest = hessian.factor->core.weakest();
  if (needs_double_precision(hessian, weakest)) {
    objective_.single_precision = plan.single_precision = false;
    return centred_hessian(std::move(plan));
  }
  const auto along = [&](const Vector& step) {
    Question energy = question(Question::Topic::kEnergy);
    energy.probe = step;
    energy.hessian = plan;
    return RowsAlong{objective_.ask(energy).scalars[Reply::kCurvature]};
  };
  const auto of_images = [&](const Matrix& directions) -> Matrix {
    Question images = question(Question::Topic::kImages);
    images.hessian = plan;
    images.probe = hessian.factor->frame.shift;
    images.directions = directions;
    return objective_.ask(images).vector.reshaped(Eigen::AutoSize, directions.cols());
  };
  if (resolve_weakest(objective_, hessian, weakest, along, of_images)) return hessian;
  objective_.eliminated = plan.eliminated = {};
  plan.features = features_outside({}, objective_.features());
  return centred_hessian(std::move(plan));
}

double PiecewiseCurvature::drift(const Curvature& earlier) const {
  const auto& before = static_cast<const PiecewiseCurvature&>(earlier);
  return l2_ == before.l2_ ? objective_.drift(x_, before.x_) : kInfinity;
}

double PiecewiseCurvature::kept_across_kinks(const Point& point, double gap,
                                             const Preconditioner& of_this) const {
  return objective_.loss().has_kinks() ? kept_at(point.x, of_this, gap) : 1;
}

// The same test as LinearCurvature::kept_of.
double PiecewiseCurvature::kept_at(const Vector& there, const Preconditioner& of_this,
                                   double gap) const {
  if (objective_.loss().is_quadratic() || of_this.limit_needs_only_penalty()) return 1;
  Question lost;
  lost.topic = Question::Topic::kLost;
  lost.x = there;
  lost.anchor = x_;
  lost.gap = gap;
  if (!of_this.is_factor()) return objective_.ask(lost).scalars[Reply::kChange] > 0 ? 0 : 0.5;
  const double share = largest_share_lost(std::move(lost), of_this);
  if (share > 0.5) objective_.distrust_anchor();
  return 0.5 * (1 - share);
}

// The largest eigenvalue of inverse(M) L, by power iteration from noise of covariance L. The
// noise's size estimates the sum of the eigenvalues, which settles most cases in one round.
double PiecewiseCurvature::largest_share_lost(Question lost, const Preconditioner& factor) const {
  constexpr int kProducts = 2;
  constexpr double kClearlySmall = 1e-3;
  double share = 0;
  double previous_size = 1;
  for (int product = 0; product <= kProducts; ++product) {
    const Vector images = objective_.ask(lost).vector;
    double size = 0;
    for (Index first = 0; first < images.size(); first += size_) {
      const Vector image = images.segment(first, size_);
      Vector step;
      factor.apply(image, step);
      if (image.dot(step) <= size) continue;
      size = image.dot(step);
      lost.probe = std::move(step);
    }
    if (size < kClearlySmall) return size;
    share = std::sqrt(size / std::exchange(previous_size, size));
    if (product > 0 && share < 0.1) break;
  }
  return share;
}

}  // namespace sgfast
