// A factor of B + diag(l2) among the coordinates of a face, which follows the face as a few of them
// come and go. Along a lasso path that is far quicker than factoring each face afresh.
#pragma once

#include "linalg/factor.hpp"
#include "problems/quadratic_model.hpp"

namespace sgfast {

class FaceFactor {
 public:
  using Face = QuadraticModel::Face;

  // See CentredHessian.
  explicit FaceFactor(double rounding) : rounding_(rounding) {}

  // What `follow` would cost, in sweeps over the face.
  double cost(const Face& face) const;
  void follow(const Matrix& matrix, const Face& face);
  // For when B has changed.
  void forget() { slots_.clear(); }

  bool is_empty() const { return slots_.empty(); }
  // Among the coordinates of B.
  Factor::Direction weakest() const;

  // Both number the coordinates as the latest face does.
  Vector solve(const Vector& right_side) const;
  void remove(Index n) { factor_.remove(rows_[n]); }

 private:
  // The row of the factor that holds a coordinate of the face, or -1.
  Index row_of(const Face& face, Index n) const;
  // How many rows must be added or removed; infinite if the factor is beyond mending.
  double changes(const Face& face) const;
  bool mend(const Matrix& matrix, const Face& face);

  struct Slot {
    Index row = -1;
    double l2 = 0;
  };
  std::vector<Slot> slots_;  // For each coordinate of B.
  Indices rows_;             // For each coordinate of the latest face.
  Factor factor_;
  double rounding_;
};

}  // namespace sgfast
