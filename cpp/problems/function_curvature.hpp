// The Hessian of an objective whose structure is unknown: a matrix or products if someone supplies
// them, and otherwise differences of gradients.
#pragma once

#include <functional>
#include <variant>

#include "problems/objective.hpp"

namespace sgfast {

using VectorMap = std::function<void(const Vector& argument, Vector& result)>;

// Products from the change of `gradient` near x, where its value is `at_x`. Steps are relative to
// the `typical` size of each parameter, and suit a gradient with this relative `precision`.
VectorMap differenced_products(VectorMap gradient, Vector x, Vector at_x, Vector typical,
                               double precision);

class FunctionCurvature final : public Curvature {
 public:
  using Hessian = std::variant<VectorMap, Matrix>;

  // `supply` is called when the Hessian is first needed.
  FunctionCurvature(Objective& objective, const Point& point, std::function<Hessian()> supply);

  void multiply(const Vector& v, Vector& result) override;
  Matrix matrix() override;
  PreconditionerPtr approximate(Approximation kind, double damping) override;
  // Measuring the drift would cost as much as a new preconditioner, so age stands in for it.
  double drift(const Curvature& earlier) const override;

 private:
  Hessian& hessian();
  Eigen::ArrayXd row_norms(const Eigen::ArrayXd& scale, Random& random);
  Eigen::ArrayXd balancing_diagonal();

  std::function<Hessian()> supply_;
  std::optional<Hessian> hessian_;
  Eigen::ArrayXd stand_in_;  // For the diagonal, where a row of the Hessian is all zero.
  double passes_at_birth_;
};

}  // namespace sgfast
