#include <Eigen/QR>

#include "base/parallel.hpp"
#include "linalg/factor.hpp"

namespace sgfast {
namespace {

// The triangular factor of `upper` stacked on `rows`.
Matrix absorb(const Matrix& upper, const Matrix& rows) {
  Matrix stacked(upper.rows() + rows.rows(), upper.cols());
  stacked << upper, rows;
  const Eigen::HouseholderQR<Matrix> qr(stacked);
  return qr.matrixQR().topRows(upper.rows()).triangularView<Eigen::Upper>();
}

}  // namespace

Factor qr(const std::function<bool(Matrix&)>& next, const Vector& sizes) {
  constexpr double kDependent = 1e-12;
  const Index size = sizes.size();
  Vector scale = (sizes.array() > 0).select(sizes.array().rsqrt(), 0);
  Matrix upper = Matrix::Zero(size, size);
  for (Matrix panel; next(panel);) {
    checkpoint();
    upper = absorb(upper, (scale.asDiagonal() * panel).transpose());
  }

  Eigen::ColPivHouseholderQR<Matrix> pivoted(upper);
  const Index rank = pivoted.setThreshold(kDependent).rank();
  if (rank < size) {
    Matrix units = Matrix::Zero(size - rank, size);
    for (Index k = rank; k < size; ++k) {
      const Index dependent = pivoted.colsPermutation().indices()[k];
      scale[dependent] = 0;
      upper.col(dependent).setZero();
      units(k - rank, dependent) = 1;
    }
    upper = absorb(upper, units);
  }
  return {scale, upper.transpose(), 0, {}};
}

}  // namespace sgfast
