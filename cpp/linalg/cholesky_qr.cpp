// Cholesky QR. The rows, once whitened by a rough factor L, have a well conditioned Gram matrix W,
// and L chol(W) is as good as a QR factor. W differs from I only along the directions that L finds
// weak, so the rows are measured along those alone.
#include <Eigen/QR>

#include "base/parallel.hpp"
#include "linalg/factor.hpp"

namespace sgfast {
namespace {

constexpr double kWeak = 1e-6;  // Eigenvalues of the scaled matrix.
constexpr double kDependent = 1e-24;

// An orthonormal basis, in whitened coordinates, outside which inverse(L) stretches little.
Matrix weak_directions(const Factor& rough) {
  constexpr Index kSpare = 2;
  const Index size = rough.scale.size();
  Random random(0);
  for (Index count = 2 * kSpare; 2 * count < size; count *= 2) {
    Matrix probes = random.noise(size * count).reshaped(size, count);
    rough.used().triangularView<Eigen::Lower>().solveInPlace(probes);
    const Eigen::HouseholderQR<Matrix> qr(probes);
    if (kWeak * qr.matrixQR().diagonal().tail(kSpare).squaredNorm() < kSpare)
      return qr.householderQ() * Matrix::Identity(size, count);
  }
  return Matrix::Identity(size, size);
}

// The lower triangle of W.
Matrix whitened_gram(const Factor& rough, const Vector& added, const ImageProducts& of_images) {
  const auto lower = rough.used().triangularView<Eigen::Lower>();
  const Matrix basis = weak_directions(rough);
  const Index size = basis.rows();
  const Index count = basis.cols();
  const Matrix directions = lower.transpose().solve(basis);
  const Matrix products = of_images(rough.scale.asDiagonal() * directions);
  const Vector diagonal =
      (rough.scale.array() > 0).select(added.array() * rough.scale.array().square(), 1);
  const Matrix pushes = diagonal.asDiagonal() * directions;
  Matrix within = products.topRows(count).selfadjointView<Eigen::Lower>();
  within.noalias() += directions.transpose() * pushes;
  if (count == size) return within;

  Matrix across = lower.solve(rough.scale.asDiagonal() * products.bottomRows(size) + pushes);
  across -= basis * (basis.transpose() * across);
  across += 0.5 * (basis * within - basis);
  Matrix gram = Matrix::Identity(size, size);
  gram.triangularView<Eigen::Lower>() += across * basis.transpose();
  gram.triangularView<Eigen::Lower>() += basis * across.transpose();
  return gram;
}

// right <- left * right, for lower triangles.
void multiply_triangles(const Eigen::Ref<const Matrix>& left, Matrix& right) {
  constexpr Index kStrip = 96;
  const Index size = left.rows();
  right.triangularView<Eigen::StrictlyUpper>().setZero();
  const int tasks = threads_for(square(size) * size / 100);
  parallel(tasks, [&](int task) {
    for (Index j = task * kStrip; j < size; j += tasks * kStrip) {
      checkpoint();
      auto strip = right.block(j, j, size - j, std::min(kStrip, size - j));
      strip = left.bottomRightCorner(size - j, size - j).triangularView<Eigen::Lower>() * strip;
    }
  });
}

}  // namespace

Factor cholesky_qr(const Factor& rough, const Vector& added, const ImageProducts& of_images,
                   double ridge) {
  Factor factor = cholesky(whitened_gram(rough, added, of_images), Vector::Ones(added.size()), 0);
  multiply_triangles(rough.used(), factor.lower);
  factor.scale = rough.scale;
  factor.ridge = 0;
  for (auto weakest = factor.weakest(); weakest.eigenvalue < kDependent;
       weakest = factor.weakest()) {
    checkpoint();
    Index dependent = 0;
    (factor.scale.array() > 0)
        .select(weakest.vector.array().abs() / factor.scale.array(), 0)
        .maxCoeff(&dependent);
    if (ridge > 0) {
      factor.add_outer(std::sqrt(ridge) / factor.scale[dependent] *
                       Vector::Unit(added.size(), dependent));
    } else {
      factor.remove(dependent);
    }
  }
  return factor;
}

}  // namespace sgfast
