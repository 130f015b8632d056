// A diagonal preconditioner that per-sample loops can apply at the cost of a row's stored entries:
// it scales each feature, and centres only those that every row stores.
#pragma once

#include "data/row_kernels.hpp"
#include "problems/linear_objective.hpp"

namespace sgfast {

class RowMetric final : public Preconditioner {
 public:
  // `scale` has an entry for each column of the design, and `shift` one for each feature.
  RowMetric(Vector scale, Vector shift);

  // The inverse diagonal of the Hessian, were each row's curvature `curvature` times its weight in
  // the `moments`.
  static RowMetric standardising(LinearForm& objective, ColumnMoments moments, double curvature);

  void apply(const Vector& gradient, Vector& result) const override;

  const Vector& scale() const { return scale_; }
  const Vector& shift() const { return shift_; }
  bool is_identity() const { return is_uniform_ && !is_shifted_ && (scale_.array() == 1).all(); }
  bool is_shifted() const { return is_shifted_; }
  // The largest share of a weight that l2 takes in a unit step.
  double largest_decay(const LinearForm& objective) const {
    return scale_.cwiseProduct(objective.l2()).maxCoeff();
  }
  double intercept_scale() const {
    return scale_.size() > shift_.size() ? scale_[shift_.size()] : 0;
  }

  // With a = (row, 1): a' inverse(M) a, and the intercept's entry of inverse(M) a.
  struct RowImage {
    double norm;
    double intercept;
  };
  template <class Row>
  RowImage image(Row row) const {
    if (is_uniform_ && !is_shifted_) {
      const double squares =
          Eigen::Map<const Eigen::Array<std::decay_t<decltype(*row.values)>, Eigen::Dynamic, 1>>(
              row.values, row.size)
              .template cast<double>()
              .square()
              .sum();
      return {scale_[0] * squares + intercept_scale(), intercept_scale()};
    }
    const double* const scale = scale_.data();
    if (Row::kSparse && !is_shifted_) {
      const auto term = [&](Index k) { return square(row.value(k)) * scale[row.column(k)]; };
      return {sum_entries(row, term) + intercept_scale(), intercept_scale()};
    }
    const double* const shift = shift_.data();
    double norm = 0;
    double cross = 0;
#pragma omp simd reduction(+ : norm, cross)
    for (Index k = 0; k < row.size; ++k) {
      const Index j = row.column(k);
      const double centred = row.value(k) - shift[j];
      norm += scale[j] * centred * centred;
      cross += scale[j] * centred * shift[j];
    }
    return {norm + intercept_scale(), intercept_scale() - cross};
  }

  // Adds the features' entries of inverse(M) a, times `amounts`, to `table`. Spoils `amounts`.
  template <class Row, class Ahead = NoPrefetcher>
  [[gnu::always_inline]] void add(Row row, double* amounts, Index outputs, double* table,
                                  Ahead&& ahead = {}) const {
    const double* const scale = scale_.data();
    const double* const shift = shift_.data();
    const auto scaled = [=](Index k) { return scale[row.column(k)] * row.value(k); };
    const auto centred = [=](Index k) {
      return scale[row.column(k)] * (row.value(k) - shift[row.column(k)]);
    };
    if (is_shifted_) {
      add_entries(row, centred, amounts, outputs, table, ahead);
    } else if (is_uniform_) {
      for (Index k = 0; k < outputs; ++k) amounts[k] *= scale[0];
      add_outer(row, amounts, outputs, table, ahead);
    } else {
      add_entries(row, scaled, amounts, outputs, table, ahead);
    }
  }

 private:
  Vector scale_;
  Vector shift_;
  bool is_uniform_;
  bool is_shifted_;
};

// All that a per-sample loop needs to know of a row, in half a cache line.
struct alignas(32) RowFacts {
  double target;
  double weight;  // Relative to the mean.
  RowMetric::RowImage image;
};

std::vector<RowFacts> row_facts(LinearObjective& objective, const RowMetric& metric);

// The shift that centres the features that every row stores. It is 0 without an intercept, or if
// X is sparse and none of them lies far enough from 0 to need it.
Vector full_feature_shift(LinearObjective& objective);
// The same, but a typical entry where a few huge ones have dragged the mean far from all the rest.
// Less such a mean, a feature would be all but constant once those rows had faded.
Vector typical_shift(LinearObjective& objective);

}  // namespace sgfast
