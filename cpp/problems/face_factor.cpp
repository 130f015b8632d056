#include "problems/face_factor.hpp"

#include <numeric>

namespace sgfast {
namespace {

constexpr double kChangeCost = 0.5;

// A large face's sweeps wait on memory, while its factor is threaded.
double fresh_cost(const FaceFactor::Face& face) {
  return std::min(face.l2.size() / 20.0, 15 + face.l2.size() / 200.0);
}

}  // namespace

double FaceFactor::cost(const Face& face) const {
  return std::min(fresh_cost(face), kChangeCost * changes(face));
}

void FaceFactor::follow(const Matrix& matrix, const Face& face) {
  if (!(kChangeCost * changes(face) <= fresh_cost(face) && mend(matrix, face))) {
    Matrix block = matrix(face.coordinates, face.coordinates);
    block.diagonal() += face.l2;
    factor_ = cholesky(block, block.diagonal(), 0, rounding_);
    rows_.resize(face.coordinates.size());
    std::iota(rows_.begin(), rows_.end(), 0);
  }
  slots_.assign(matrix.rows(), {});
  for (Index n = 0; n < face.l2.size(); ++n) slots_[face.coordinates[n]] = {rows_[n], face.l2[n]};
}

Vector FaceFactor::solve(const Vector& right_side) const {
  Vector padded = Vector::Zero(factor_.scale.size());
  padded(rows_) = right_side;
  return factor_.solve(padded)(rows_);
}

Factor::Direction FaceFactor::weakest() const {
  const auto [eigenvalue, by_row] = factor_.weakest();
  Vector vector(slots_.size());
  for (Index j = 0; j < vector.size(); ++j)
    vector[j] = slots_[j].row < 0 ? 0 : by_row[slots_[j].row];
  return {eigenvalue, vector};
}

Index FaceFactor::row_of(const Face& face, Index n) const {
  const Slot& slot = slots_[face.coordinates[n]];
  return slot.row >= 0 && slot.l2 == face.l2[n] && factor_.scale[slot.row] > 0 ? slot.row : -1;
}

double FaceFactor::changes(const Face& face) const {
  constexpr double kMostRows = 1.2;  // For each coordinate: one that has left keeps its row.
  if (slots_.empty()) return kInfinity;
  const Index size = face.l2.size();
  Index kept = 0;
  for (Index n = 0; n < size; ++n) kept += static_cast<Index>(row_of(face, n) >= 0);
  const Index count = size - kept + (factor_.scale.array() > 0).count() - kept;
  const bool is_mendable =
      factor_.ridge == 0 && factor_.scale.size() + size - kept <= kMostRows * size;
  return count == 0 || is_mendable ? count : kInfinity;
}

bool FaceFactor::mend(const Matrix& matrix, const Face& face) {
  const Index old_size = factor_.scale.size();
  Eigen::ArrayX<bool> stays = Eigen::ArrayX<bool>::Zero(old_size);
  Indices joiners;  // Places in the face.
  rows_.resize(face.coordinates.size());
  for (Index n = 0; n < face.l2.size(); ++n) {
    rows_[n] = row_of(face, n);
    if (rows_[n] >= 0) {
      stays[rows_[n]] = true;
    } else {
      rows_[n] = old_size + std::ssize(joiners);
      joiners.push_back(n);
    }
  }
  for (Index row = 0; row < old_size; ++row) {
    if (!stays[row] && factor_.scale[row] > 0) factor_.remove(row);
  }
  Matrix border = Matrix::Zero(old_size + std::ssize(joiners), std::ssize(joiners));
  for (Index k = 0; k < border.cols(); ++k) {
    border.col(k)(rows_) = matrix.col(face.coordinates[joiners[k]])(face.coordinates);
    border(old_size + k, k) += face.l2[joiners[k]];
  }
  return joiners.empty() || factor_.extend(border);
}

}  // namespace sgfast
