#include "solvers/row_walk.hpp"

#include "data/block_kernels.hpp"

namespace sgfast {

bool BundledWalk::suits(const Design& design, Index outputs, IndexSpan order) {
  constexpr Index kFewest = 16;  // Rows, and features.
  return !design.is_sparse() && outputs > 1 &&
         std::min(std::ssize(order), design.features()) >= kFewest;
}

BundledWalk::BundledWalk(const Design& design, IndexSpan order, const RowMetric& metric,
                         const Eigen::Map<RowMatrix>& weights)
    : rows_(design.select({order.begin(), order.end()})),
      metric_(metric),
      weights_(weights),
      table_(Matrix::Zero(output_stride(weights.rows()), weights.cols())),
      images_(kBundle, weights.rows()),
      products_(kBundle, weights.cols()),
      amounts_(kBundle, weights.cols()) {
  table_.topRows(weights.rows()) = weights;
}

void BundledWalk::multiply(Index position, double* products) {
  const Index place = position % kBundle;
  if (place == 0) begin_bundle(position);
  auto result = Eigen::RowVectorXd::Map(products, table_.cols());
  result = products_.row(place);
  for (Index r = 0; r < place; ++r) result += overlaps_[place * pending_ + r] * amounts_.row(r);
}

void BundledWalk::pause() {
  Matrix table = table_;
  add_pending(table);
  weights_ = table.topRows(weights_.rows());
}

void BundledWalk::add_pending(Matrix& table) const {
  const Rows<Dense<double>> images{{images_.data(), images_.cols()}, nullptr};
  add_transposed_block(images, {0, pending_}, 0, amounts_.data(), table.cols(), table.data(),
                       table.rows());
}

void BundledWalk::begin_bundle(Index position) {
  add_pending(table_);
  const Index last = rows_.rows() - 1;
  const Range bundle{position, std::min(position + kBundle, last + 1)};
  pending_ = bundle.size();
  amounts_.setZero();
  rows_.visit([&]<class View>(const View& rows) {
    if constexpr (!View::kSparse) {
      multiply_block(rows, bundle, last, table_.data(), table_.rows(), table_.cols(),
                     products_.data());
      for (Index r = 0; r < pending_; ++r) {
        double one = 1;
        metric_.add(rows[position + r], &one, 1, images_.row(r).setZero().data());
      }
      multiply_block(rows, bundle, last, images_.data(), images_.cols(), pending_, overlaps_);
    }
  });
}

}  // namespace sgfast
