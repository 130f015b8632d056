#include "pieces/centred_sums.hpp"

namespace sgfast {
namespace {

// The update of Chan, Golub and LeVeque.
void pool(ColumnMoments& sum, const ColumnMoments& other) {
  if (other.total == 0) return;
  if (sum.total == 0) {
    sum = other;
    return;
  }
  const double share = other.total / (sum.total + other.total);
  const Vector distance = other.mean - sum.mean;
  sum.spread += other.spread + sum.total * share * distance.cwiseAbs2();
  // From the heavier side, so that a light outlier does not cost the mean its digits.
  if (share > 0.5) {
    sum.mean = other.mean - sum.total / (sum.total + other.total) * distance;
  } else {
    sum.mean += share * distance;
  }
  sum.stored += other.stored;
  sum.total += other.total;
}

}  // namespace

void CentredSums::add(CentredSums other, const Indices& features, bool intercept) {
  pool(moments, other.moments);
  if (gram.size() == 0) return;
  is_single = is_single || other.is_single;
  if (intercept) {
    const Vector common = moments.shift()(features);
    recentre(common);
    other.recentre(common);
  }
  gram.triangularView<Eigen::Lower>() += other.gram;
  if (border.size() > 0) border += other.border;
}

// Each column gains a multiple of the intercept's: G <- (I + u e') G (I + e u') = G + u w' + w u',
// where e picks the intercept and w = G e + u (e' G e) / 2. With several outputs, each has an e.
void CentredSums::recentre(const Vector& new_shift) {
  const Vector moves = shift - new_shift;
  shift = new_shift;
  if (moves.isZero(0)) return;
  if (border.size() > 0) border.topRows(moves.size()) += moves * border.bottomRows(1);
  const Index outputs = gram.rows() / (shift.size() + 1);
  const Index entries = shift.size() * outputs;
  Matrix u = Matrix::Zero(gram.rows(), outputs);
  for (Index j = 0; j < entries; ++j) u(j, j % outputs) = moves[j / outputs];
  const Matrix corner = gram.bottomRightCorner(outputs, outputs).selfadjointView<Eigen::Lower>();
  Matrix w = gram.bottomRows(outputs).transpose();
  w.bottomRows(outputs) = corner;
  w += 0.5 * u.lazyProduct(corner);
  for (Index j = 0; j < entries; ++j) {
    const Index rest = gram.rows() - j;
    gram.col(j).tail(rest) += moves[j / outputs] * w.col(j % outputs).tail(rest);
    gram.col(j).tail(rest).noalias() += u.bottomRows(rest) * w.row(j).transpose();
  }
}

}  // namespace sgfast
