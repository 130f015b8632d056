// What is known of a linear model without reading its rows: its shape, its loss and its penalty.
#pragma once

#include "data/columns.hpp"
#include "losses/loss.hpp"
#include "problems/objective.hpp"

namespace sgfast {

class LinearForm : public Objective {
 public:
  // Each holds one number for each column: the features, and then the intercept.
  void set_penalty(Vector l2, Vector l1);

  Index size() const final { return columns() * outputs(); }
  double initial_damping() const final { return loss_->has_linear_tails() ? 1 : 0; }

  Index features() const { return features_; }
  bool intercept() const { return intercept_; }
  Index columns() const { return features_ + static_cast<Index>(intercept_); }
  const Loss& loss() const { return *loss_; }
  Index outputs() const { return loss_->outputs(); }
  const Vector& l2() const { return l2_; }
  const Vector& l1() const { return l1_; }
  bool has_l1() const { return has_l1_; }
  bool is_ridge() const { return is_ridge_; }  // Whether every feature has l2.

  void add_l2_product(const Vector& v, Vector& sum) const;
  double l2_product(const Vector& a, const Vector& b) const;
  double l1_norm(const Vector& x) const;

  // Of the features, under the samples' weights.
  virtual const ColumnMoments& moments() = 0;
  // The weighted mean of the loss's safe curvature at x.
  virtual double mean_curvature(const Vector& x) = 0;

 protected:
  LinearForm(Index features, bool intercept, std::shared_ptr<const Loss> loss)
      : loss_(std::move(loss)), features_(features), intercept_(intercept) {}

  std::shared_ptr<const Loss> loss_;

 private:
  Index features_;
  bool intercept_;
  Vector l2_;
  Vector l1_;
  bool has_l2_ = false;
  bool has_l1_ = false;
  bool is_ridge_ = false;
};

}  // namespace sgfast
