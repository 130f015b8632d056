// For wide ridge models that no factor fits. A few rows, such as the longest documents, hold the
// large eigenvalues of the Hessian. Each output keeps its heaviest rows S exactly, and a diagonal B
// stands for the others. With R = sqrt(D_S) and K = A_S inverse(B) A_S', Woodbury gives
//   inverse(M) = inverse(B) - inverse(B) A_S' R inverse(I + R K R) R A_S inverse(B).
#pragma once

#include "problems/linear_preconditioners.hpp"
#include "problems/row_metric.hpp"

namespace sgfast {

class HeavyRows final : public Preconditioner {
 public:
  // `weights` has a column of the rows' weighted curvatures for each output, and B heeds only a
  // `share` of them. The `moments` are under their mean, as is the diagonal that limits the gap.
  HeavyRows(LinearObjective& objective, Matrix weights, const ColumnMoments& moments,
            PreconditionerPtr whole, double share);

  void apply(const Vector& gradient, Vector& result) const override;
  double decrement_limit(const Vector& gradient) const override {
    return whole_->decrement_limit(gradient);
  }
  const Preconditioner& witness() const override { return whole_->witness(); }

 private:
  struct Part {
    Indices rows;
    Vector roots;
    Factor factor;
  };

  void factor(Part& part) const;
  void apply(const Part& part, const Vector& gradient, Vector& result) const;

  LinearObjective& objective_;
  std::vector<Part> parts_;
  Vector shared_mobility_;
  PreconditionerPtr whole_;          // Of all the rows.
  std::unique_ptr<RowMetric> rest_;  // inverse(B)
};

}  // namespace sgfast
