// Block elimination of a category's levels, among which a Hessian is diagonal. What remains among
// the other columns, the core, is their Schur complement.
#pragma once

#include "data/gram.hpp"

namespace sgfast {

class EliminatedLevels {
 public:
  EliminatedLevels() = default;
  // `border` has a column for each level. A level whose diagonal is 0 never moves.
  EliminatedLevels(Matrix border, const Vector& diagonal)
      : scale_((diagonal.array() > 0).select(diagonal.array().rsqrt(), 0)),
        coupling_(std::move(border)) {
    coupling_ *= scale_.asDiagonal();
  }

  Index size() const { return scale_.size(); }

  // The lower triangle of what the core's block loses.
  Matrix explained() const { return outer_products(coupling_); }

  // Turns the core's right side into the Schur complement's, and returns the levels' `loads`.
  Vector reduce(const Eigen::Ref<const Vector>& right_side, Vector& core_right_side) const {
    Vector loads = scale_.cwiseProduct(right_side);
    if (size() > 0) core_right_side.noalias() -= coupling_ * loads;
    return loads;
  }

  // The levels' part of a solution, given the core's.
  Vector complete(const Vector& core, const Vector& loads) const {
    return scale_.cwiseProduct(loads - coupling_.transpose() * core);
  }

  // Holds a level at 0. The Schur complement regains v v', for the v that is returned.
  Vector remove(Index level) {
    scale_[level] = 0;
    return coupling_.col(level);
  }

 private:
  Vector scale_;     // The inverse square root of the diagonal.
  Matrix coupling_;  // The border, times that.
};

}  // namespace sgfast
