// Steps towards the minimum of a quadratic model plus l1, among the coordinates of a face.
//
// A leg heads for the minimum under the present signs, and ends where the objective stops falling.
// Where the face is singular that may be hundreds of changes of sign away: the levels of a category
// slide together until their median is 0.
#pragma once

#include "base/parallel.hpp"
#include "problems/quadratic_model.hpp"

namespace sgfast {

class FaceWalk {
 public:
  explicit FaceWalk(const QuadraticModel::Face& face);

  // The model's slopes must vanish along `leg` at its end. Returns whether that end was reached.
  bool follow(const Vector& leg);

  // All the way, with a `factor` of the face's matrix. A coordinate that ends a leg at 0 leaves it.
  template <class FaceSolver>
  Vector finish(FaceSolver& factor) {
    for (; !follow(-factor.solve(slopes_)); checkpoint()) {
      if (blocker_ >= 0) factor.remove(blocker_);
    }
    return step;
  }

  Vector step;
  double gain = 0;

 private:
  const QuadraticModel::Face& face_;
  Vector signs_;
  Vector slopes_;
  Index blocker_ = -1;  // Of the latest leg, if it ended with a coordinate at 0.
  int loose_legs_ = 0;  // Those that did not.
};

}  // namespace sgfast
