#include "base/parallel.hpp"
#include "problems/face_factor.hpp"

namespace sgfast {
namespace {

class GramModel final : public QuadraticModel {
 public:
  GramModel(CentredHessian hessian, const Vector& l2) : matrix_(std::move(hessian.matrix)) {
    frame = hessian.factor->frame;
    floor = hessian.factor->floor;
    sweep_share = 1e-8;
    is_cheap_to_read = true;
    const Index outputs = hessian.factor->outputs;
    matrix_.diagonal() += hessian.rounding * hessian.sizes;
    for (Index j = 0; j < std::ssize(frame.features) * outputs; ++j) {
      matrix_(j, j) = std::max(matrix_(j, j) - l2[frame.features[j / outputs]], 0.0);
    }
    matrix_.triangularView<Eigen::StrictlyUpper>() = matrix_.transpose();
    diagonal = matrix_.diagonal();
  }

  void reset() override { product_.setZero(matrix_.rows()); }
  double product(Index j) const override { return product_[j]; }
  void move(Index j, double amount) override { product_ += amount * matrix_.col(j); }
  double face_cost(const Face& face) const override { return 2 + factor_.cost(face); }

  // The BFGS update.
  void learn(const Vector& step, const Vector& gradient_change) override {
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

  // Walks towards the face's minimum, leaving behind each coordinate that reaches 0 on the way.
  Vector solve_face(const Face& face) override {
    const Index size = face.slopes.size();
    factor_.follow(matrix_, face);
    Vector step = Vector::Zero(size);
    for (Vector slopes = face.slopes;; checkpoint()) {
      const Vector remaining = -factor_.solve(slopes);
      double fraction = 1;
      Index blocker = -1;
      for (Index j = 0; j < size; ++j) {
        if (!(face.position[j] * remaining[j] < 0)) continue;
        const double reach = std::max(-(face.position[j] + step[j]) / remaining[j], 0.0);
        if (reach < fraction) std::tie(fraction, blocker) = std::pair(reach, j);
      }
      step += fraction * remaining;
      if (blocker < 0) return step;
      step[blocker] = -face.position[blocker];
      slopes *= 1 - fraction;
      factor_.remove(blocker);
    }
  }

 private:
  Matrix matrix_;
  Vector product_;
  FaceFactor factor_;
};

}  // namespace

std::unique_ptr<QuadraticModel> gram_model(CentredHessian hessian, const Vector& l2) {
  return std::make_unique<GramModel>(std::move(hessian), l2);
}

std::unique_ptr<QuadraticModel> gram_model(LinearObjective& objective,
                                           const LinearCurvature& curvature,
                                           const Indices& features, double damping,
                                           bool may_sample) {
  return std::make_unique<GramModel>(
      objective.outputs() == 1
          ? objective.builder(0).build(curvature.row_weights(0, damping), features, {}, may_sample)
          : coupled_hessian(objective, curvature, features, damping),
      objective.l2());
}

}  // namespace sgfast
