// Forms and factors A' diag(weights) A + diag(l2) as cheaply as the data allows.
//
// Rows: a dozen or so for each column, drawn by their leverage, give every direction to within a
// small factor, however rare the rows that carry it. Precision: single, then double, then QR, each
// tried only when the last one's smallest eigenvalue is lost in its rounding.
#pragma once

#include "problems/linear_preconditioners.hpp"
#include "problems/row_sample.hpp"

namespace sgfast {

class LinearCurvature;

struct CentredHessian {
  Matrix matrix;  // The lower triangle, in the factor's frame.
  Vector sizes;   // See hessian_sizes.
  std::shared_ptr<CentredFactor> factor;
  double rounding = kEpsilon;  // This share of `sizes` keeps rounding from making it indefinite.
};

class HessianBuilder {
 public:
  HessianBuilder(LinearObjective& objective, std::uint64_t seed)
      : objective_(objective), random_(seed) {}

  CentredHessian build(const Vector& weights, const Indices& features, Range eliminated,
                       bool may_sample);

 private:
  double sample_size(Index core_width, Index levels) const;
  RowSample draw(const Vector& weights, double count);
  void measure_leverage(const Vector& weights, const CentredFactor& guide, double guide_total);
  CentredHessian assemble(const Design& rows, const Vector& weights, const Indices& features,
                          Range eliminated, double least_ridge);
  CentredHessian build_from(const Design& rows, const Vector& weights, const Indices& features,
                            Range eliminated);
  Factor factor_by_qr(const Design& rows, const Vector& weights,
                      const CentredHessian& hessian) const;

  LinearObjective& objective_;
  Random random_;
  bool single_precision_ = true;
  std::shared_ptr<const CentredFactor> latest_;
  double latest_total_ = 0;
  Vector reach_;             // Each row's leverage for a unit of weight.
  Vector measured_weights_;  // The weights of the factor that gave `reach_`, summing to 1.
};

// The exact Hessian of a model with several outputs, with all its blocks.
CentredHessian coupled_hessian(LinearObjective& objective, const LinearCurvature& curvature,
                               const Indices& features, double damping);

}  // namespace sgfast
