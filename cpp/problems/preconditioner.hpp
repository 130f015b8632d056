// A preconditioner applies the inverse of a matrix M that resembles the Hessian H.
#pragma once

#include <memory>
#include <utility>

#include "linalg/factor.hpp"

namespace sgfast {

// gradient . step, and its rounding error. The terms of a column that lies far from 0 cancel with
// the intercept's, and could leave exactly 0 by chance.
inline double decrement(const Vector& gradient, const Vector& step) {
  return std::abs(gradient.dot(step)) + kEpsilon * gradient.cwiseProduct(step).lpNorm<1>();
}

// The base class is the identity.
class Preconditioner {
 public:
  virtual ~Preconditioner() = default;

  virtual void apply(const Vector& gradient, Vector& result) const { result = gradient; }

  // Whether M holds the correlations between parameters, so that its own step is about right.
  virtual bool is_factor() const { return false; }
  // Whether a step that the line search cut short is best followed by a damped one.
  virtual bool gains_by_damping() const { return is_factor(); }

  // An upper limit of g' inverse(H) g, for the H that M was built from.
  virtual double decrement_limit(const Vector& /*gradient*/) const { return kInfinity; }
  // The error that cancellation in `apply` may leave in g' inverse(M) g.
  virtual double decrement_error(const Vector& /*gradient*/) const { return 0; }
  // Whether the limit follows from the l2 penalty, and so holds whatever the loss's curvature.
  virtual bool limit_needs_only_penalty() const { return false; }
  // The part of M whose curvature must last for that limit to hold.
  virtual const Preconditioner& witness() const { return *this; }

  bool is_singular = false;  // Whether some direction's curvature is known to be lost in rounding.
  double cost = 2;           // Of building it, in passes over the data.
};

using PreconditionerPtr = std::shared_ptr<const Preconditioner>;

// The user's approximation of inverse(H).
class GivenInverse final : public Preconditioner {
 public:
  explicit GivenInverse(Matrix inverse) : inverse_(std::move(inverse)) {}

  void apply(const Vector& gradient, Vector& result) const override {
    result.noalias() = inverse_ * gradient;
  }

 private:
  Matrix inverse_;
};

// A Cholesky factor of H itself, damped as far as it takes to make it positive definite.
class HessianFactor final : public Preconditioner {
 public:
  explicit HessianFactor(const Matrix& hessian) {
    const Eigen::ArrayXd diagonal = hessian.diagonal().array().abs();
    factor_ = cholesky(hessian, (diagonal > 0).select(diagonal, 1), 0);
  }

  void apply(const Vector& gradient, Vector& result) const override {
    result = factor_.solve(gradient);
  }
  bool is_factor() const override { return true; }
  double decrement_limit(const Vector& gradient) const override {
    return gradient.dot(factor_.solve(gradient));
  }

 private:
  Factor factor_;
};

}  // namespace sgfast
