#include "linalg/factor.hpp"

#include <Eigen/Cholesky>

namespace sgfast {
namespace {

template <class Table, class Column>
void substitute_through(const Table& lower, bool transposed, Column& x) {
  if (transposed) {
    lower.transpose().template triangularView<Eigen::Upper>().solveInPlace(x);
  } else {
    lower.template triangularView<Eigen::Lower>().solveInPlace(x);
  }
}

void solve_triangle(const Factor& factor, bool transposed, Vector& x) {
  if (factor.rounded.size() == 0) {
    substitute_through(factor.used(), transposed, x);
  } else if (const double size = x.lpNorm<Eigen::Infinity>(); size > 0) {
    Eigen::VectorXf single = (x / size).cast<float>();
    substitute_through(factor.rounded, transposed, single);
    x = size * single.cast<double>();
  }
}

// Givens rotations fold a further column into the last columns of a triangle.
void fold_in(Vector column, Eigen::Ref<Matrix> lower) {
  for (Index left = column.size(); left > 0; --left) {
    auto kept = lower.col(lower.cols() - left).tail(left);
    auto rest = column.tail(left);
    const double length = std::sqrt(square(kept[0]) + square(rest[0]));
    const double cosine = kept[0] / length;
    const double sine = rest[0] / length;
    for (Index i = 0; i < left; ++i)
      kept[i] = cosine * kept[i] + sine * std::exchange(rest[i], cosine * rest[i] - sine * kept[i]);
  }
}

}  // namespace

void Factor::round_to_single() {
  rounded = used().cast<float>().triangularView<Eigen::Lower>();
  lower = Matrix();
}

Vector Factor::solve(const Vector& right_side) const {
  Vector x = scale.cwiseProduct(right_side);
  solve_triangle(*this, false, x);
  return colour(x);
}

Vector Factor::colour(const Vector& noise) const {
  Vector x = noise;
  solve_triangle(*this, true, x);
  return scale.cwiseProduct(x);
}

void Factor::add_outer(const Vector& v) { fold_in(scale.cwiseProduct(v), used()); }

void Factor::remove(Index j) {
  const Index size = scale.size();
  fold_in(used().col(j).tail(size - j - 1), used());
  scale[j] = 0;
  used().row(j).head(j).setZero();
  used().col(j).tail(size - j) = Vector::Unit(size - j, 0);
}

bool Factor::extend(const Matrix& columns) {
  constexpr double kLeastPivot = 1e-5;
  const Index size = scale.size();
  const Index added = columns.cols();
  const Vector new_scale = columns.bottomRows(added).diagonal().cwiseSqrt().cwiseInverse();
  Matrix border = scale.asDiagonal() * columns.topRows(size) * new_scale.asDiagonal();
  used().triangularView<Eigen::Lower>().solveInPlace(border);
  Matrix rest = new_scale.asDiagonal() * columns.bottomRows(added) * new_scale.asDiagonal();
  rest.noalias() -= border.transpose() * border;
  const Eigen::LLT<Eigen::Ref<Matrix>> corner(rest);
  if (corner.info() != Eigen::Success || !(rest.diagonal().array() > kLeastPivot).all())
    return false;

  if (const Index needed = size + added; needed > lower.rows()) {
    Matrix larger(needed + needed / 4, needed + needed / 4);
    larger.topLeftCorner(size, size).triangularView<Eigen::Lower>() = used();
    lower = std::move(larger);
  }
  lower.block(size, 0, added, size + added) << border.transpose(), rest;
  scale.conservativeResize(size + added);
  scale.tail(added) = new_scale;
  return true;
}

Factor::Direction Factor::weakest() const {
  constexpr int kIterations = 3;
  constexpr double kClearlyRegular = 1e3;
  Vector x = Random(0).noise(scale.size()).normalized();
  double growth = 1;
  for (int iteration = 0; iteration < kIterations; ++iteration) {
    solve_triangle(*this, false, x);
    solve_triangle(*this, true, x);
    growth = x.norm();
    x /= growth;
    if (iteration == 0 && growth < kClearlyRegular) break;
  }
  return {1 / growth, scale.cwiseProduct(x)};
}

}  // namespace sgfast
