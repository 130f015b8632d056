// A positive definite matrix M held as S M S = L L', where the diagonal S makes it unit-free.
#pragma once

#include <functional>

#include "base/random.hpp"

namespace sgfast {

// The rows and columns beyond which no automatic choice forms a dense matrix.
constexpr Index kLargestFactor = 6000;

struct Factor {
  Vector scale;  // S. A coordinate of scale 0 is left out: every solution is 0 there.
  Matrix lower;  // L, and after `extend` some room around it.
  double ridge = 0;
  Eigen::MatrixXf rounded;  // L instead, after round_to_single.

  auto used() { return lower.topLeftCorner(scale.size(), scale.size()); }
  auto used() const { return lower.topLeftCorner(scale.size(), scale.size()); }

  // Halves the memory of a well-conditioned factor. Nothing can be removed from it afterwards.
  void round_to_single();

  Vector solve(const Vector& right_side) const;
  // For a right side in each row. Not after round_to_single.
  Matrix solve_rows(Matrix right_sides) const;

  // The triangle R with R R' = M. Not after round_to_single.
  RowMatrix unscaled_lower() const;

  // Turns noise of unit covariance into noise of covariance inverse(M).
  Vector colour(const Vector& noise) const;

  // Adds v v' to M, at the cost of about one solve.
  void add_outer(const Vector& v);
  // Leaves a coordinate out from now on, at the same cost.
  void remove(Index j);
  // Adds coordinates, given their whole columns of the larger M, at the cost of a solve each. It
  // declines, and changes nothing, if they nearly depend on the others.
  bool extend(const Matrix& columns);

  struct Direction {
    double eigenvalue;  // Of L L'.
    Vector vector;      // Of unit length once divided by the scale.
  };
  // Roughly the direction in which the scaled matrix is closest to singular.
  Direction weakest() const;
};

// Factors the lower triangle of `matrix` plus ridge * diag(sizes), with as much more ridge as it
// takes to overcome its `rounding`. `sizes` is about the matrix's diagonal, and 0 for coordinates
// to leave out.
Factor cholesky(const Eigen::Ref<const Matrix>& matrix, const Vector& sizes, double ridge,
                double rounding = kEpsilon);

// For the images Y = A directions: the lower triangle of Y' Y, and below it A' Y. A square
// `directions` is an upper triangle, and needs only the former.
using ImageProducts = std::function<Matrix(const Matrix& directions)>;

// Doubles the digits of a `rough` factor of A' A + diag(added). Dependent columns are left out,
// or given a `ridge` if that is above 0.
Factor cholesky_qr(const Factor& rough, const Vector& added, const ImageProducts& of_images,
                   double ridge = 0);

}  // namespace sgfast
