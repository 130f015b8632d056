#include "problems/kernel_factor.hpp"

#include "data/gram.hpp"
#include "problems/row_metric.hpp"

namespace sgfast {

Kernel Kernel::of(LinearObjective& objective, const Design& rows) {
  objective.passes += 1.0 * rows.rows() / objective.samples();
  const Vector& l2 = objective.l2();
  return {l2, row_gram(rows, typical_shift(objective), l2.head(rows.features()).cwiseInverse())};
}

KernelFactor::KernelFactor(LinearObjective& objective, Design rows, const Kernel& kernel,
                           const Vector& row_weights)
    : objective_(objective),
      rows_(std::move(rows)),
      roots_(row_weights.cwiseSqrt()),
      total_(std::max(row_weights.sum(), 1e-300)),
      mean_(Vector::Zero(objective.size())),
      inverse_l2_((objective.l2().array() > 0).select(objective.l2().cwiseInverse(), 0)) {
  const Index count = rows_.rows();
  // Moving the centre from the shift to the weighted mean changes K by two outer products.
  Vector overlap = Vector::Zero(count);
  if (rows_.intercept()) {
    const Vector shares = row_weights / total_;
    mean_ = rows_.multiply_transposed(shares);
    overlap = kernel.matrix.selfadjointView<Eigen::Lower>() * shares;
    // A constant stands in for the direction that centring takes away, which no gradient meets.
    const double at_mean = overlap.dot(shares);
    const double constant = std::max(kernel.matrix.diagonal().dot(shares) - at_mean, 0.0) / count;
    overlap.array() -= 0.5 * (at_mean + constant);
  }
  const double rescale = kernel.l2[0] / objective.l2()[0];
  Matrix system(count, count);
  for (Index j = 0; j < count; ++j) {
    const Index below = count - j;
    system.col(j).tail(below) =
        rescale * roots_[j] * roots_.tail(below).array() *
        (kernel.matrix.col(j).tail(below).array() - overlap.tail(below).array() - overlap[j]);
    system(j, j) = 1 + std::max(system(j, j), 0.0);
  }
  trace_ = system.trace();
  factor_ = cholesky(system, system.diagonal(), 0);
  blur_ = (8 * std::sqrt(count) * kEpsilon + factor_.ridge) / factor_.weakest().eigenvalue;
  cost = 1 + std::pow(count, 3) / (150 * objective.design().work());
}

void KernelFactor::apply(const Vector& gradient, Vector& result) const {
  const Index last = gradient.size() - 1;
  const auto centred_step = [&](const Vector& slopes) {
    Vector step = inverse_l2_.cwiseProduct(slopes - slopes[last] * mean_);
    if (rows_.intercept()) step[last] = -mean_.dot(step);
    return step;
  };
  result = centred_step(gradient);
  const Vector duals =
      roots_.cwiseProduct(factor_.solve(roots_.cwiseProduct(rows_.multiply(result))));
  result -= centred_step(rows_.multiply_transposed(duals));
  if (rows_.intercept()) result[last] += gradient[last] / total_;
  objective_.passes += 1.0 * rows_.rows() / objective_.samples();
}

// The decrement of the features, were the penalty their only curvature.
double KernelFactor::by_penalty(const Vector& gradient) const {
  return (gradient - gradient[gradient.size() - 1] * mean_).cwiseAbs2().dot(inverse_l2_);
}

// The subtraction in `apply` loses digits in proportion to what the penalty alone would allow.
double KernelFactor::decrement_error(const Vector& gradient) const {
  return (100 * kEpsilon + factor_.ridge) * by_penalty(gradient);
}

double KernelFactor::decrement_limit(const Vector& gradient) const {
  const double last = objective_.intercept() ? gradient[gradient.size() - 1] : 0;
  if (!(blur_ < 0.1)) return by_penalty(gradient) + square(last) / total_;
  Vector step;
  apply(gradient, step);
  return decrement(gradient, step) / (1 - blur_) + decrement_error(gradient);
}

}  // namespace sgfast
