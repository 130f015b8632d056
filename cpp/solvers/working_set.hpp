// The coefficients that a proximal Newton step may move: the free ones, and those whose gradients
// most exceed their penalty. Softmax takes each feature's classes together, unless a Gram matrix
// among single coefficients is quicker.
//
// While far more want to move than there is room for, the step is taken under a stronger l1.
// Otherwise the few that are let in would be overfitted, and most would have to leave again.
#pragma once

#include "problems/quadratic_model.hpp"

namespace sgfast {

class WorkingSet {
 public:
  WorkingSet(LinearForm& objective, ModelSource& source, const Vector& x0, bool is_positive);

  // Whether it holds every coefficient that wants to move, under the true penalty.
  bool covers(const Point& point) const;

  void choose(const Point& point, bool is_first, bool may_sample);
  void take_all();

  Support support;      // With no features, it has yet to be chosen.
  double strength = 1;  // Times l1.
  Index wanted = 0;     // The coefficients that `choose` found free, or nearly wanting to move.

 private:
  // A unit is an entry of x, or a feature.
  struct Pull {
    Index unit;
    double size;  // Of the gradient, as a multiple of the penalty. Infinite if the unit is free.
  };
  struct Admission {
    Indices members;  // Increasing units.
    double strength = 1;
  };

  std::vector<Pull> pulls_above(const Point& point, double least) const;
  double pull_of(const Point& point, Index feature, double slope) const;
  Admission admit(const std::vector<Pull>& pulls, double growth, Index least_room) const;
  void take(Admission admission, Index span);

  LinearForm& objective_;
  ModelSource& source_;
  bool is_positive_;
  Vector shift_;
  Index span_;  // The entries of x in each unit.
  Indices members_;
};

}  // namespace sgfast
