// sum_i s_i loss(y_i, A_i x + offset_i) + sum_j (l2_j x_j^2 / 2 + l1_j |x_j|), where sum_i s_i = 1.
#pragma once

#include <optional>

#include "problems/linear_form.hpp"

namespace sgfast {

class HessianBuilder;
struct Kernel;

// Views of one entry for each row of a design, or for each prediction in the case of offsets.
struct Samples {
  const double* target;
  const double* weight;  // Null for equal weights.
  const double* offset;  // Null for none.
};

// One run's view of a linear model. It caches what that run learns, so runs do not share one.
class LinearObjective final : public LinearForm {
 public:
  LinearObjective(Design design, std::shared_ptr<const Loss> loss, Samples samples,
                  std::uint64_t seed);
  ~LinearObjective() override;

  void evaluate(Point& point) override;
  // Of the whole objective, l1 included, at half the cost of `evaluate`.
  double value(const Vector& x);
  std::unique_ptr<Line> line(const Point& from, const Vector& direction) override;
  std::shared_ptr<Curvature> curvature(const Point& point, double fraction) override;

  Index samples() const override { return design_.rows(); }
  void batch_gradient(const Vector& x, IndexSpan rows, Vector& gradient) override;
  double batch_curvature(IndexSpan rows, const Vector& direction) override;

  const Design& design() const { return design_; }
  const Samples& data() const { return samples_; }
  Random& random() { return random_; }

  double weight(Index i) const { return samples_.weight != nullptr ? samples_.weight[i] : equal_; }
  Vector weights() const;
  // Multiplies a block's `width` values a row by the rows' weights.
  void weigh(Range rows, Index width, double* values) const;
  void add_offsets(Range rows, double* predictions) const;
  // Returns a block's weighted loss, and writes its weighted slopes.
  double score(Range rows, const double* predictions, double* slopes) const;

  // Turns the products A x of some of a batch's rows into their shares of its mean slope, and may
  // write their shares of its safe curvature.
  void batch_slopes(IndexSpan rows, Index batch_size, double* values, double* curvatures) const;

  Vector predictions(const Vector& x);
  // Mirrors in its kink each curved row that can reach it at a cost of at most `gap`. Returns
  // whether there was one.
  bool cross_near_kinks(double gap, Vector& predictions) const;
  // The loss's safe curvature on each row, times the row's weight.
  Vector safe_curvatures(const Vector& predictions) const;
  double mean_curvature(const Vector& x) override { return safe_curvatures(predictions(x)).sum(); }
  // The same where every weight is 0, and each output has one of these intercepts.
  double curvature_at_constant(const Vector& intercepts) const;

  // These are computed when first asked for.
  const ColumnMoments& moments() override;
  void set_moments(const ColumnMoments& moments) { moments_ = moments; }
  Range eliminated_features();
  HessianBuilder& builder(Index output);
  const Kernel& kernel();
  bool has_kernel() const { return kernel_ != nullptr; }

 private:
  Design design_;
  Samples samples_;
  double equal_;
  Random random_;
  std::optional<ColumnMoments> moments_;
  std::optional<Range> eliminated_;
  std::vector<HessianBuilder> builders_;
  std::unique_ptr<Kernel> kernel_;
  Vector batch_curvatures_;
};

}  // namespace sgfast
