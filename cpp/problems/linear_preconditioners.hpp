// Preconditioners of linear models. All work in centred coordinates, where each feature is less a
// shift and the intercept takes up the difference, so none depends on where a feature's zero lies.
#pragma once

#include "problems/eliminated_levels.hpp"
#include "problems/linear_form.hpp"

namespace sgfast {

// The Hessian's diagonal for some features and the intercept, mended where it vanishes: a feature
// that does not vary among the weighted rows gets a little of its variance over all rows, and one
// that never varies gets 0 unless it is penalised.
Vector hessian_sizes(LinearForm& objective, const ColumnMoments& moments, const Indices& features,
                     const Vector& shift);

Indices features_outside(Range excluded, Index features);
inline Indices features_outside(Range excluded, const Design& design) {
  return features_outside(excluded, design.features());
}

// A frame has a coordinate for each output of each of its features, and then of the intercept.
Indices all_coordinates(const LinearForm& objective, const Indices& features);

// The gradient in a frame's coordinates, and a step in those written back in the user's.
Vector to_frame(const Vector& gradient, const Frame& frame, bool intercept, Index outputs);
void from_frame(const Vector& step, const Frame& frame, bool intercept, Index outputs,
                Vector& result);

// A move that all classes share changes no probability, so it answers to the penalty alone. This is
// each column's 1 / l2, or 0 where its slopes' rounding would outweigh l2, as for a timestamp.
Vector shared_mobility(const LinearForm& objective, const ColumnMoments& moments);

class CentredDiagonal final : public Preconditioner {
 public:
  // `moments` are weighted by the rows' curvatures, of which its steps heed only a `share`.
  CentredDiagonal(LinearForm& objective, const ColumnMoments& moments, double share = 1);

  void apply(const Vector& gradient, Vector& result) const override;
  // The penalty alone limits the decrement. Without an intercept, this is twice the duality gap.
  double decrement_limit(const Vector& gradient) const override;
  bool limit_needs_only_penalty() const override { return is_ridge_; }
  // From now on it neither moves nor measures these features and the intercept by themselves.
  void leave_out(const Indices& features);

 private:
  void scale(const Vector& gradient, const Vector& factors, Vector& result) const;

  Index outputs_;
  bool is_ridge_;
  Vector mean_;  // Empty without an intercept.
  Vector inverse_;
  Vector inverse_floor_;
  Vector correction_;  // Sherman and Morrison's; empty with an intercept.
};

// A factor of the Hessian among a frame's columns, after eliminating its diagonal block.
class CentredFactor final : public Preconditioner {
 public:
  void apply(const Vector& gradient, Vector& result) const override;
  bool is_factor() const override { return true; }
  double decrement_limit(const Vector& gradient) const override;

  // A step in the user's coordinates from its part in the frame's and the levels' loads.
  Vector step(const Vector& core_step, const Vector& loads) const;
  // A random step of covariance inverse(M).
  Vector random_step(Random& random) const;

  Frame frame;
  bool intercept = false;
  Index outputs = 1;
  Index size = 0;
  EliminatedLevels levels;
  Factor core;       // Of the Schur complement.
  double floor = 1;  // H >= floor M.
  // With several outputs, the shared_mobility, which `core` may have lost in rounding.
  Vector mobility;
};

using Factors = std::vector<std::shared_ptr<const CentredFactor>>;  // One for each output.

// Preconditions each class apart, at `work` each, and their shared move by its `mobility`.
using ClassStep = std::function<void(Index k, const Vector& gradient, Vector& result)>;
void apply_by_class(const Vector& mobility, double work, const ClassStep& class_step,
                    const Vector& gradient, Vector& result);

// One factor for each class, whose steps are added to those of a factor for each of some groups.
class ClassFactors final : public Preconditioner {
 public:
  struct Group {
    Vector direction;  // Among the classes. It has length 1, and sums to 0.
    std::shared_ptr<const CentredFactor> factor;
  };

  ClassFactors(LinearForm& objective, Factors factors, std::vector<Group> groups = {});

  void apply(const Vector& gradient, Vector& result) const override;
  bool is_factor() const override { return true; }
  // Each change of damping would rebuild them all, and from all the rows.
  bool gains_by_damping() const override { return !is_ridge_ || cost < 10; }
  double decrement_limit(const Vector& gradient) const override;

 private:
  Factors factors_;
  std::vector<Group> groups_;
  Vector shared_mobility_;
  bool is_ridge_;
};

// The one factor itself, or those of several classes as one.
PreconditionerPtr joined(LinearForm& objective, Factors factors);

}  // namespace sgfast
