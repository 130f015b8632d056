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
  // `weights` has a column of the rows' weighted curvatures for each output.
  // B heeds only a `share` of them.
  HeavyRows(LinearObjective& objective, Matrix weights, double share);

  void apply(const Vector& gradient, Vector& result) const override;
  double decrement_limit(const Vector& gradient) const override {
    return whole_->decrement_limit(gradient);
  }
  bool limit_needs_only_penalty() const override { return whole_->limit_needs_only_penalty(); }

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
  std::unique_ptr<CentredDiagonal> whole_;  // Of all the rows.
  std::unique_ptr<RowMetric> rest_;         // inverse(B)
};

}  // namespace sgfast
