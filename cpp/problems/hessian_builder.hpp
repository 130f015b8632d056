// Forms and factors A' diag(weights) A + diag(l2) as cheaply as the data allows.
//
// Rows: a dozen or so for each column, drawn by their leverage, give every direction to within a
// small factor, however rare the rows that carry it. Precision: single, then double, then QR, each
// tried only when the last one's smallest eigenvalue is lost in its rounding.
#pragma once

#include "problems/linear_objective.hpp"
#include "problems/linear_preconditioners.hpp"
#include "problems/row_sample.hpp"

namespace sgfast {

class LinearCurvature;

// Some of a model's coefficients, and its intercepts.
struct Support {
  Indices features;
  Indices coordinates;  // In the frame of those features. Empty for all of them.

  bool operator==(const Support&) const = default;
};

struct CentredHessian {
  Matrix matrix;  // The lower triangle, in the factor's frame.
  Vector sizes;   // See hessian_sizes.
  Vector l2;      // What the penalty has added to the diagonal.
  std::shared_ptr<CentredFactor> factor;
  double rounding = kEpsilon;  // This share of `sizes` keeps rounding from making it indefinite.
  Vector added = l2;           // `l2`, what raises an empty column, and the offsets' ridge.
};

// What a Gram matrix of this width costs.
double passes_per_gram(const Design& design, Index width);

// The steps from sums over the rows to a factor, wherever the rows are.

Frame frame_of(const LinearForm& objective, const ColumnMoments& moments, const Indices& features,
               Range eliminated);

// Adds the penalty to one output's sums, and then factors them. Coordinate descent needs only the
// first step. `sizes` are the frame's hessian_sizes, and `is_single` is the sums' precision.
CentredHessian penalise_gram(LinearForm& objective, const ColumnMoments& moments, Frame frame,
                             Gram sums, const Vector& sizes, bool is_single);
CentredHessian factor_gram(CentredHessian hessian, double least_ridge = 0);
// Likewise for the sums among some of the frame's `coordinates`, with several outputs.
CentredHessian penalise_coupled(LinearForm& objective, const ColumnMoments& moments, Frame frame,
                                const Indices& coordinates, Matrix matrix, double damping);
CentredHessian factor_coupled(CentredHessian hessian);

// Takes the matrix, as a whole one of the loss alone that its rounding cannot make indefinite.
Matrix take_loss_matrix(CentredHessian& hessian);

bool needs_double_precision(const CentredHessian& hessian, const Factor::Direction& weakest);

// The share of their curvature that sums in double precision can be trusted for, along the
// `weakest` direction of a face. It may read the rows.
double floor_along(const LinearObjective& objective, const Vector& weights, const Frame& frame,
                   const Factor::Direction& weakest);

// What the rows say of a step v.
struct RowsAlong {
  double energy;              // v' A' D A v, as a sum of squares.
  bool may_be_rough = false;  // Whether finer digits along it would gain little.
};

// Mends a factor whose weakest direction is lost in rounding. Each function reads the rows, if it
// is called. Returns false if the caller should begin again with no features eliminated, since QR
// takes them all.
[[nodiscard]] bool resolve_weakest(const LinearForm& objective, CentredHessian& hessian,
                                   const Factor::Direction& weakest,
                                   const std::function<RowsAlong(const Vector&)>& along,
                                   const ImageProducts& of_images);

// All those steps for least squares, from its `sums` among all the features less their `shift`.
std::shared_ptr<CentredFactor> factor_sums(LinearObjective& objective, const Vector& shift,
                                           Matrix sums);

class HessianBuilder {
 public:
  HessianBuilder(LinearObjective& objective, std::uint64_t seed)
      : objective_(objective), random_(seed) {}

  CentredHessian build(const Vector& weights, const Indices& features, Range eliminated,
                       bool may_sample);
  bool gains_by_sampling(const Vector& weights, Index features, Index levels) const;
  // From all the rows, with no factor, and so with no check that its precision is enough.
  CentredHessian sketch(const Vector& weights, const Indices& features);
  bool may_use_single_precision() const { return single_precision_; }
  void forgo_single_precision() { single_precision_ = false; }
  // Takes over what `other` has learnt, as if it had made the latest build itself.
  void follow(const HessianBuilder& other);

 private:
  double sample_size(Index core_width, Index levels) const;
  std::optional<RowSample> rows_worth_picking(const Vector& weights) const;
  RowSample draw(const Vector& weights, double count);
  void measure_leverage(const Vector& weights, const CentredFactor& guide, double guide_total);
  CentredHessian assemble(const Design& rows, const Vector& weights, const Indices& features,
                          Range eliminated, bool is_pilot);
  CentredHessian build_from(const Design& rows, const Vector& weights, const Indices& features,
                            Range eliminated, bool may_be_rough);

  LinearObjective& objective_;
  Random random_;
  bool single_precision_ = true;
  std::shared_ptr<const CentredFactor> latest_;
  double latest_total_ = 0;
  Vector reach_;                      // Each row's leverage for a unit of weight.
  Eigen::VectorXf measured_weights_;  // The weights of the factor that gave `reach_`, summing to 1.
};

// The Hessian of a model with several outputs, with all its blocks, not yet factored.
CentredHessian coupled_hessian(LinearObjective& objective, const LinearCurvature& curvature,
                               const Support& support, double damping, bool is_sampled);

}  // namespace sgfast
