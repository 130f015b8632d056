// B starts as a guess G at the Hessian, and learns the rest from the steps:
//   B = G + U diag(signs) U',
// where U holds two terms for each step. It reads no data once it is built, so an iteration costs
// one threaded gradient.
#include "problems/hessian_guess.hpp"
#include "problems/implicit_model.hpp"

namespace sgfast {
namespace {

class SecantModel final : public ImplicitModel {
 public:
  SecantModel(const LinearObjective& objective, std::unique_ptr<HessianGuess> guess)
      : guess_(std::move(guess)), terms_(objective.size(), kMostTerms) {
    frame = {features_outside({}, objective.features()), guess_->shift, {}};
    floor = 1e-7;  // An assumption: twin columns hide a direction in which the Hessian is small.
    sweep_share = 1e-2;
    classes = objective.outputs();
    diagonal = guess_->diagonal;
  }

  void reset() override {
    guess_->reset();
    loads_.setZero(signs_.size());
  }
  double product(Index j) const override { return guess_->product(j) + terms().row(j).dot(loads_); }
  void move(Index j, double amount) override {
    guess_->move(j, amount);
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
    diagonal = diagonal.cwiseMax(floor * guess_->diagonal);
    is_spent = signs_.size() + 2 > kMostTerms;
  }

 private:
  static constexpr Index kMostTerms = 48;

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
    return guess_->times(v) + terms() * signs_.cwiseProduct(terms().transpose() * v);
  }

  void multiply_face(const Face& face, const Vector& v, Vector& result) override {
    Vector whole = Vector::Zero(diagonal.size());
    whole(face.coordinates) = v;
    result = times(whole)(face.coordinates) + face.l2.cwiseProduct(v);
  }

  std::unique_ptr<HessianGuess> guess_;
  RowMatrix terms_;
  Vector signs_;
  Vector loads_;  // diag(signs) U' p
};

}  // namespace

std::unique_ptr<QuadraticModel> secant_model(LinearObjective& objective,
                                             const LinearCurvature& curvature, double damping) {
  ++objective.passes;
  const auto guess = objective.design().is_sparse() ? independent_columns : shared_overlaps;
  return std::make_unique<SecantModel>(objective, guess(objective, curvature, damping));
}

}  // namespace sgfast
