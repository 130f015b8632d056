#include "base/parallel.hpp"
#include "problems/face_factor.hpp"
#include "problems/face_walk.hpp"

namespace sgfast {
namespace {

class GramModel : public QuadraticModel {
 public:
  // It takes the Hessian's matrix.
  explicit GramModel(CentredHessian& hessian)
      : factor_(hessian.rounding), matrix_(take_loss_matrix(hessian)) {
    frame = hessian.factor->frame;
    floor = hessian.factor->floor;
    sweep_share = 1e-8;
    is_cheap_to_read = true;
    diagonal = matrix_.diagonal();
  }

  void reset() override { product_.setZero(matrix_.rows()); }
  double product(Index j) const override { return product_[j]; }
  void move(Index j, double amount) override { product_ += amount * matrix_.col(j); }
  // Four columns at once stream from memory faster than one.
  void move_all(IndexSpan coordinates, const Vector& amounts) override {
    const auto term = [&](Index n) { return amounts[n] * matrix_.col(coordinates[n]); };
    Index n = 0;
    for (; n + 4 <= amounts.size(); n += 4)
      product_ += (term(n) + term(n + 1)) + (term(n + 2) + term(n + 3));
    for (; n < amounts.size(); ++n) product_ += term(n);
  }
  double face_cost(const Face& face) const override { return 2 + factor_.cost(face); }

  // The BFGS update. Its rounding would tilt a direction that changes no prediction, and the next
  // step would then slide far along it.
  void learn(const Vector& step, const Vector& gradient_change) override {
    constexpr double kFlat = 1e-11;
    if (!factor_.is_empty() && factor_.weakest().eigenvalue < kFlat) return;
    const Vector image = matrix_ * step;
    const double modelled = step.dot(image);
    const double actual = step.dot(gradient_change);
    if (!(actual > 0.1 * modelled && actual < 10 * modelled)) return;
    parallel_ranges(step.size(), 0.25 * matrix_.size(), [&](Range mine) {
      for (Index j = mine.begin; j < mine.end; ++j) {
        matrix_.col(j) +=
            gradient_change[j] / actual * gradient_change - image[j] / modelled * image;
      }
    });
    diagonal = matrix_.diagonal().cwiseMax(0.0);
    factor_.forget();
  }

  Vector solve_face(const Face& face) override {
    factor_.follow(matrix_, face);
    return FaceWalk(face).finish(factor_);
  }

 protected:
  FaceFactor factor_;

 private:
  Matrix matrix_;
  Vector product_;
};

// Nothing is known of its whole matrix's weak directions. Only a face's matter: any other
// coordinate is held at 0 by its penalty, however little curvature it meets.
class SketchedModel final : public GramModel {
 public:
  SketchedModel(CentredHessian sketch, LinearObjective& objective, Vector weights)
      : GramModel(sketch),
        sketch_(std::move(sketch)),
        objective_(objective),
        weights_(std::move(weights)) {}

  double face_floor() override {
    if (factor_.is_empty()) return 1;
    const Factor::Direction weakest = factor_.weakest();
    if (!needs_double_precision(sketch_, weakest))
      return weights_.size() > 0 ? floor_along(objective_, weights_, frame, weakest) : 1;
    objective_.builder(0).forgo_single_precision();
    is_spent = true;
    return 0;
  }

 private:
  CentredHessian sketch_;
  LinearObjective& objective_;
  Vector weights_;  // Of the rows, where there is one output.
};

}  // namespace

std::unique_ptr<QuadraticModel> gram_model(CentredHessian hessian) {
  return std::make_unique<GramModel>(hessian);
}

std::unique_ptr<QuadraticModel> gram_model(LinearObjective& objective,
                                           const LinearCurvature& curvature, const Support& support,
                                           double damping, bool may_sample) {
  if (objective.outputs() > 1) {
    return std::make_unique<SketchedModel>(
        coupled_hessian(objective, curvature, support, damping, may_sample), objective, Vector());
  }
  HessianBuilder& builder = objective.builder(0);
  const Indices& features = support.features;
  const Vector weights = curvature.row_weights(0, damping);
  if (may_sample && builder.gains_by_sampling(weights, std::ssize(features), 0))
    return gram_model(builder.build(weights, features, {}, true));
  return std::make_unique<SketchedModel>(builder.sketch(weights, features), objective, weights);
}

}  // namespace sgfast
