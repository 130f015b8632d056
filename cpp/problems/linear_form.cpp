#include "problems/linear_form.hpp"

namespace sgfast {

void LinearForm::set_penalty(Vector l2, Vector l1) {
  l2_ = std::move(l2);
  l1_ = std::move(l1);
  has_l2_ = l2_.maxCoeff() > 0;
  has_l1_ = l1_.maxCoeff() > 0;
  is_ridge_ = l2_.head(features_).minCoeff() > 0;
}

void LinearForm::add_l2_product(const Vector& v, Vector& sum) const {
  if (!has_l2_) return;
  if (outputs() == 1) {
    sum += l2_.cwiseProduct(v);
  } else {
    as_table(sum, outputs()) += l2_.asDiagonal() * as_table(v, outputs());
  }
}

double LinearForm::l2_product(const Vector& a, const Vector& b) const {
  if (!has_l2_) return 0;
  if (outputs() == 1) return l2_.cwiseProduct(a).dot(b);
  return (l2_.asDiagonal() * as_table(a, outputs())).cwiseProduct(as_table(b, outputs())).sum();
}

double LinearForm::l1_norm(const Vector& x) const {
  if (!has_l1_) return 0;
  if (outputs() == 1) return x.cwiseAbs().dot(l1_);
  return as_table(x, outputs()).cwiseAbs().rowwise().sum().dot(l1_);
}

}  // namespace sgfast
