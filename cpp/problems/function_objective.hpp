// An objective that the user computes, over all of its samples or over some.
#pragma once

#include <optional>

#include "problems/function_curvature.hpp"

namespace sgfast {

class UserFunction {
 public:
  using Batch = std::optional<IndexSpan>;  // Nothing stands for every sample.

  virtual ~UserFunction() = default;

  virtual double evaluate(const Vector& x, Batch rows, Vector& gradient) = 0;
  // Nothing, if the user gave no second derivatives.
  virtual std::optional<FunctionCurvature::Hessian> hessian(const Vector& x, Batch rows) = 0;

  double precision = kEpsilon;  // Of the gradients seen so far.
};

class FunctionObjective final : public Objective {
 public:
  FunctionObjective(std::unique_ptr<UserFunction> function, const Vector& x0, Index samples,
                    std::uint64_t seed);

  Index size() const override { return least_typical_.size(); }
  void evaluate(Point& point) override;
  std::shared_ptr<Curvature> curvature(const Point& point, double fraction) override;

  Index samples() const override { return samples_; }
  void batch_gradient(const Vector& x, IndexSpan rows, Vector& gradient) override;

 private:
  double call(const Vector& x, UserFunction::Batch rows, Vector& gradient);
  FunctionCurvature::Hessian hessian(Point point, double fraction);
  double share_of(UserFunction::Batch rows) const;

  std::unique_ptr<UserFunction> function_;
  Vector least_typical_;  // The start hints at the size of a parameter that has since gone to 0.
  Index samples_;
  Random random_;
};

}  // namespace sgfast
