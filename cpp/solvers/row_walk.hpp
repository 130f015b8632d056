// Visits rows in a given order. Each is multiplied by a table of weights, and then its image under
// a RowMetric may be added to them. The intercept is the caller's business.
#pragma once

#include "problems/row_metric.hpp"

namespace sgfast {

template <class View>
class RowWalk {
 public:
  RowWalk(const View& rows, IndexSpan order, const RowMetric& metric,
          const Eigen::Map<RowMatrix>& weights, Index lookahead)
      : rows_(rows), order_(order), metric_(metric), weights_(weights), lookahead_(lookahead) {}

  [[gnu::always_inline]] void multiply(Index position, double* products) {
    ahead_.finish();
    ahead_ = upcoming(rows_, order_, position, lookahead_);
    dot(rows_[order_[position]], weights_.data(), weights_.cols(), products, ahead_);
  }
  // Spoils `amounts`.
  [[gnu::always_inline]] void add(Index position, double* amounts) {
    metric_.add(rows_[order_[position]], amounts, weights_.cols(), weights_.data(), ahead_);
  }
  void pause() {}

 private:
  View rows_;
  IndexSpan order_;
  const RowMetric& metric_;
  Eigen::Map<RowMatrix> weights_;
  Index lookahead_;
  Prefetcher ahead_;
};

// The same for dense rows and several outputs, through the block kernels. A few rows share each
// reading of the weights, and their overlaps make up for the additions that are still pending.
class BundledWalk {
 public:
  static bool suits(const Design& design, Index outputs, IndexSpan order);

  BundledWalk(const Design& design, IndexSpan order, const RowMetric& metric,
              const Eigen::Map<RowMatrix>& weights);

  void multiply(Index position, double* products);
  void add(Index position, const double* amounts) {
    amounts_.row(position % kBundle) = Eigen::RowVectorXd::Map(amounts, amounts_.cols());
  }
  // Only this brings the weights up to date. The walk goes on as if it had not stopped.
  void pause();

 private:
  static constexpr Index kBundle = 4;

  void add_pending(Matrix& table) const;
  void begin_bundle(Index position);

  Design rows_;
  const RowMetric& metric_;
  Eigen::Map<RowMatrix> weights_;
  Matrix table_;  // The weights, with each output's adjacent.
  RowMatrix images_;
  RowMatrix products_;
  RowMatrix amounts_;
  double overlaps_[kBundle * kBundle] = {};  // Of each row with each image.
  Index pending_ = 0;
};

}  // namespace sgfast
