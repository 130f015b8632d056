// Ties the weights of heavy columns to centres that follow them: a proximal point method.
//
// A dual step is as short as its row is long, and a few columns, such as the commonest words, may
// hold most of that length. An extra penalty k (w - centre)^2 / 2 shortens them. It costs little,
// because their own curvature is far above k, and the optimum stays where it is.
//
// Invariant: l2 w + k (w - centre) is the duals' pull on a feature. So each tied weight adds
// (k (w - centre))^2 / (2 l2) to the duality gap. Whatever changes k or a centre changes x to suit.
#pragma once

#include "problems/row_metric.hpp"

namespace sgfast {

class Tether {
 public:
  explicit Tether(LinearObjective& objective);

  // The inverse of the whole penalty.
  RowMetric metric() const;
  double gap(const Vector& x) const { return gaps(strains(x)).sum(); }
  void follow(Vector& x);

  // These two return whether `metric` has changed.
  bool attach(Vector& x);
  // Tight ties slow the centres, and loose ones the rows. So it keeps its own part of the gap near
  // theirs, and its strain near their `effort`: each is a round's moves, squared, times stiffness.
  bool balance(double rows_gap, double effort, Vector& x);

 private:
  Eigen::ArrayXd strains(const Vector& x) const;
  Eigen::ArrayXd gaps(const Eigen::ArrayXd& strained) const;
  // How far a unit of its dual moves the average row's prediction.
  double leverage(const Eigen::ArrayXd& stiffness) const;
  bool tighten(Vector& x);
  void retie(Eigen::ArrayXd stiffness, Vector& x);
  void move(Index feature, Index output, double amount, Vector& x) const;

  LinearObjective& objective_;
  Vector shift_;
  ConstSpan l2_;
  Eigen::ArrayXd sizes_;      // Each feature's mean square. Empty until attached, as is the next.
  Eigen::ArrayXd stiffness_;  // l2 + k, where it exceeds l2.
  Indices tied_;
  RowMatrix centres_;  // A row for each of `tied_`.
  double least_gap_ = kInfinity;
  bool may_tighten_ = true;
};

}  // namespace sgfast
