// Minimises gradient . p + p' (B + diag(l2)) p / 2 + l1 . |start + p| for a QuadraticModel B.
//
// Coordinate descent finds which coordinates are not 0. Where it converges slowly, a linear solve
// on that face finishes the job. Invariant: `decrease` is at least what the position has gained.
#pragma once

#include "problems/quadratic_model.hpp"

namespace sgfast {

class LassoSubproblem {
 public:
  // The first `bounded` coordinates may not be negative.
  LassoSubproblem(QuadraticModel& model, Vector gradient, Vector start, Vector l2, Vector l1,
                  Index bounded);

  // Stops once a sweep gains only `roughness` times the total. A total below `target` may end the
  // whole run, so then it goes on until what remains is surely small.
  void solve(double target, double roughness, Index most_face_solves);

  // For a start that is nearly right, where sweeps over the face would be wasted: it solves the
  // face and lets coordinates join it, by turns. Returns whether no more want to join.
  bool pivot(double target, Index most_face_solves);

  Vector step() const { return position_ - start_; }

  double decrease = 0;
  double remaining = kInfinity;  // An upper estimate.

 private:
  // Which coordinates at 0 a sweep tries:
  // none, those whose gradient began near their penalty, or all.
  enum class Scope : std::uint8_t { kFace, kLikely, kAll };

  struct Record {
    double gain = 0;  // In the latest sweep, as are the visits.
    double visits = 0;
    double yield = 0;  // Recent gain for its cost.
  };

  double slope(Index j) const {
    return gradient_[j] + model_.product(j) + l2_[j] * (position_[j] - start_[j]);
  }
  bool is_free(Index j) const { return position_[j] != 0 || l1_[j] == 0; }
  bool is_likely(Index j) const {
    return 2 * std::abs(gradient_[j]) > l1_[j] || model_.is_cheap_to_read;
  }
  double negligible_beside(double target) const { return 0.1 * model_.sweep_share * target; }
  void favour_gainful_coordinates(Scope scope);
  void find_those_in_play();
  // A move that would gain a mere `trifle`, as all do after a face is solved, is counted but not
  // made.
  double sweep(Scope scope, double trifle);
  double centre_classes();
  QuadraticModel::Face present_face() const;
  void solve_face(QuadraticModel::Face face);

  QuadraticModel& model_;
  Vector gradient_;
  Vector start_;
  Vector l2_;
  Vector l1_;
  Index bounded_;
  Vector position_;
  Indices in_play_;  // The likely coordinates, and any that have left 0. Increasing.
  Indices order_;
  std::vector<Record> records_;
  Random random_{0};
};

}  // namespace sgfast
