// B starts as the Hessian that independent columns would have, and learns the rest from the steps:
//   B = diag(base) + U diag(signs) U',
// where U holds the columns' means, unless an intercept absorbs those, and two terms for each step.
// It reads no data after its first pass, so an iteration costs one threaded gradient.
#include "problems/implicit_model.hpp"
#include "problems/linear_preconditioners.hpp"

namespace sgfast {
namespace {

class SecantModel final : public ImplicitModel {
 public:
  SecantModel(const LinearObjective& objective, const ColumnMoments& moments)
      : base_(Vector::Constant(objective.columns(), moments.total)),
        terms_(base_.size(), kMostTerms) {
    const Index features = objective.features();
    frame = {features_outside({}, features), moments.mean * objective.intercept(), {}};
    floor = 1e-7;  // An assumption: twin columns hide a direction in which the Hessian is small.
    sweep_share = 1e-2;
    base_.head(features) = moments.spread;
    diagonal = base_;
    if (!objective.intercept()) add_term(std::sqrt(moments.total) * moments.mean, 1);
  }

  void reset() override {
    step_.setZero(base_.size());
    loads_.setZero(signs_.size());
  }
  double product(Index j) const override {
    return base_[j] * step_[j] + terms().row(j).dot(loads_);
  }
  void move(Index j, double amount) override {
    step_[j] += amount;
    loads_ += amount * signs_.cwiseProduct(terms().row(j).transpose());
  }

  // The BFGS update.
  void learn(const Vector& step, const Vector& gradient_change) override {
    const Vector image = times(step);
    const double modelled = step.dot(image);
    const double actual = step.dot(gradient_change);
    if (!(modelled > 0 && actual > floor * modelled && floor * actual < modelled)) return;
    add_term(gradient_change / std::sqrt(actual), 1);
    add_term(image / std::sqrt(modelled), -1);
    diagonal = diagonal.cwiseMax(floor * base_);
    is_spent = signs_.size() + 2 > kMostTerms;
  }

 private:
  static constexpr Index kMostTerms = 64;

  Eigen::Block<const RowMatrix> terms() const {
    return terms_.topLeftCorner(terms_.rows(), signs_.size());
  }

  void add_term(const Vector& term, double sign) {
    terms_.col(signs_.size()) = term;
    signs_.conservativeResize(signs_.size() + 1);
    signs_.tail(1).setConstant(sign);
    diagonal += sign * term.cwiseAbs2();
  }

  Vector times(const Vector& v) const {
    return base_.cwiseProduct(v) + terms() * signs_.cwiseProduct(terms().transpose() * v);
  }

  void multiply_face(const Face& face, const Vector& v, Vector& result) override {
    Vector whole = Vector::Zero(base_.size());
    whole(face.coordinates) = v;
    result = times(whole)(face.coordinates) + face.l2.cwiseProduct(v);
  }

  Vector base_;
  RowMatrix terms_;
  Vector signs_;
  Vector step_;
  Vector loads_;  // diag(signs) U' p
};

}  // namespace

std::unique_ptr<QuadraticModel> secant_model(LinearObjective& objective,
                                             const LinearCurvature& curvature, double damping) {
  ++objective.passes;
  Vector weights = curvature.row_weights(0, damping);
  weights.array() += trace_of(weights);
  return std::make_unique<SecantModel>(objective, column_moments(objective.design(), weights));
}

}  // namespace sgfast
