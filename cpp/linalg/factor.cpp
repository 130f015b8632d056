#include "linalg/factor.hpp"

namespace sgfast {
namespace {

void solve_lower(const Matrix& lower, Vector& x) {
  lower.triangularView<Eigen::Lower>().solveInPlace(x);
}

void solve_upper(const Matrix& lower, Vector& x) {
  lower.transpose().triangularView<Eigen::Upper>().solveInPlace(x);
}

}  // namespace

Vector Factor::solve(const Vector& right_side) const {
  Vector x = scale.cwiseProduct(right_side);
  solve_lower(lower, x);
  return colour(x);
}

Vector Factor::colour(const Vector& noise) const {
  Vector x = noise;
  solve_upper(lower, x);
  return scale.cwiseProduct(x);
}

Factor::Direction Factor::weakest() const {
  constexpr int kIterations = 3;
  constexpr double kClearlyRegular = 1e3;
  Vector x = Random(0).noise(scale.size()).normalized();
  double growth = 1;
  for (int iteration = 0; iteration < kIterations; ++iteration) {
    solve_lower(lower, x);
    solve_upper(lower, x);
    growth = x.norm();
    x /= growth;
    if (iteration == 0 && growth < kClearlyRegular) break;
  }
  return {1 / growth, scale.cwiseProduct(x)};
}

}  // namespace sgfast
