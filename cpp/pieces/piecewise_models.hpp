// What proximal Newton needs, in rounds. Coordinate descent cannot wait a round for each column, so
// every model is a Gram matrix of the working set.
#pragma once

#include "pieces/piecewise_curvature.hpp"
#include "problems/quadratic_model.hpp"

namespace sgfast {

class PiecewiseModels final : public ModelSource {
 public:
  explicit PiecewiseModels(PiecewiseObjective& objective) : objective_(objective) {
    if (prefers_all(0)) objective.expect(Approximation::kExactFactor, false, 1);
  }

  double cheap_features() const override { return kCheapSize; }
  bool prefers_gram(Index /*features*/) const override { return true; }
  // A set that never changes lets each evaluation bring the next model with it.
  bool prefers_all(Index /*chosen*/) const override { return objective_.size() <= kCheapSize; }

  std::unique_ptr<QuadraticModel> model(const Curvature& curvature, const Support& support,
                                        double damping, ModelForm /*form*/,
                                        bool /*may_sample*/) override {
    if (std::ssize(support.features) * objective_.outputs() > kLargestSize) {
      throw std::length_error(
          "with data in pieces, l1 can keep at most " + std::to_string(kLargestSize) +
          " coefficients in play, and this fit needs more: raise l1, or use l2 alone");
    }
    return gram_model(static_cast<const PiecewiseCurvature&>(curvature).centred_hessian(
        objective_.factor_plan(support.features, damping)));
  }

  Vector shift() override {
    return objective_.intercept() ? objective_.moments().shift()
                                  : Vector::Zero(objective_.features());
  }

 private:
  static constexpr Index kCheapSize = 1000;
  static constexpr Index kLargestSize = 10000;

  PiecewiseObjective& objective_;
};

}  // namespace sgfast
