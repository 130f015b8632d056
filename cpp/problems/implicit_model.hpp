// A model whose matrix is never formed, so that it solves on a face by conjugate gradients.
#pragma once

#include "linalg/conjugate_gradient.hpp"
#include "problems/face_walk.hpp"

namespace sgfast {

// A trace of curvature on every row keeps each coordinate's step finite.
constexpr double kTrace = 1e-12;

inline double trace_of(const Vector& weights) {
  return kTrace * (weights.sum() > 0 ? weights.mean() : 1);
}

inline Vector with_trace(Vector weights) {
  weights.array() += trace_of(weights);
  return weights;
}

class ImplicitModel : public QuadraticModel {
 public:
  // Where costs are uneven, a sweep is selective, and costs about half. The last face is settled,
  // so one long solve, which is threaded, does the work of many sweeps.
  double face_cost(const Face& face) const override {
    return face.negligible < kInfinity ? 6 : has_uneven_costs ? 16 : 8;
  }

  // One leg of a FaceWalk, unless a fraction of the full step gains more by stopping coordinates at
  // 0.
  Vector solve_face(const Face& face) override {
    constexpr Index kMostProducts = 200;
    constexpr Index kLongSolve = 25;  // What is left by then lies in a few coordinates.
    const auto multiply = [&](const Vector& v, Vector& result) { multiply_face(face, v, result); };
    const auto crosses = [&](const Vector& step) {
      return (face.position.array() * (face.position + step).array() < 0).eval();
    };
    const auto done = [&](const ConjugateGradientState& state) {
      return state.iterations >= kMostProducts ||
             20 * crosses(state.step).count() > 40 + face.slopes.size() ||
             (state.iterations * state.last_decrease <= 0.05 * state.decrease &&
              (2 * state.last_decrease <= face.negligible || state.iterations >= kLongSolve));
    };
    Vector full = conjugate_gradient(face.slopes, multiply, face_inverse(face), done).step;
    if (!crosses(full).any()) return full;
    // The fraction at which each coordinate reaches 0.
    const Eigen::ArrayXd reach = crosses(full).select(-face.position.array() / full.array(), 2);
    FaceWalk walk(face);
    walk.follow(full);
    const double fall = -face.slopes.dot(full);
    const auto promises = [&](double fraction) {
      return fall * fraction * (1 - fraction / 2) > 1.5 * walk.gain;
    };
    Vector product;
    for (double fraction = 1; fraction > std::max(reach.minCoeff(), 0.01) && promises(fraction);
         fraction /= 2) {
      Vector step = (reach <= fraction).select(-face.position, fraction * full);
      multiply(step, product);
      if (-step.dot(face.slopes + 0.5 * product) > walk.gain) return step;
    }
    return walk.step;
  }

 protected:
  // result = roughly inverse(B + diag(l2)) v, among the face's coordinates.
  using Inverse = std::function<void(const Vector& v, Vector& result)>;
  virtual Inverse face_inverse(const Face& face) const {
    Vector inverse = (diagonal(face.coordinates) + face.l2).cwiseInverse();
    return [inverse](const Vector& v, Vector& result) { result = inverse.cwiseProduct(v); };
  }

 private:
  // result = (B + diag(l2)) v, among the face's coordinates.
  virtual void multiply_face(const Face& face, const Vector& v, Vector& result) = 0;
};

}  // namespace sgfast
