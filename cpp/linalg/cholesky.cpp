#include <Eigen/Cholesky>
#include <algorithm>

#include "base/memory.hpp"
#include "base/parallel.hpp"
#include "linalg/factor.hpp"

namespace sgfast {
namespace {

// Right-looking and blocked, so that the threads share the panel and the trailing update.
bool factor_in_place(Matrix& matrix) {
  constexpr Index kPanel = 96;
  const Index size = matrix.rows();
  for (Index first = 0; first < size; first += kPanel) {
    const Index width = std::min(kPanel, size - first);
    const Index rest = size - first - width;
    Eigen::Ref<Matrix> corner = matrix.block(first, first, width, width);
    if (Eigen::LLT<Eigen::Ref<Matrix>>(corner).info() != Eigen::Success) return false;
    if (rest == 0) break;

    auto panel = matrix.block(first + width, first, rest, width);
    auto trailing = matrix.bottomRightCorner(rest, rest);
    parallel_ranges(rest, rest * square(width) / 16, [&](Range mine) {
      corner.transpose().triangularView<Eigen::Upper>().solveInPlace<Eigen::OnTheRight>(
          panel.middleRows(mine.begin, mine.size()));
    });
    const int tasks = threads_for(square(rest) * width / 32);
    parallel(tasks, [&](int task) {
      // Strips of equal area.
      const auto edge = [&](int t) {
        return rest - std::lround(rest * std::sqrt(1 - 1.0 * t / tasks));
      };
      const Range mine{edge(task), edge(task + 1)};
      if (mine.size() == 0) return;
      checkpoint();
      const auto strip = panel.middleRows(mine.begin, mine.size());
      auto columns = trailing.middleCols(mine.begin, mine.size());
      columns.middleRows(mine.begin, mine.size())
          .selfadjointView<Eigen::Lower>()
          .rankUpdate(strip, -1);
      columns.bottomRows(rest - mine.end).noalias() -=
          panel.bottomRows(rest - mine.end) * strip.transpose();
    });
  }
  return matrix.diagonal().allFinite();
}

}  // namespace

Matrix Factor::solve_rows(Matrix right_sides) const {
  // A solver for many would first repack the whole triangle.
  if (right_sides.rows() == 1) return solve(right_sides.transpose()).transpose();
  right_sides *= scale.asDiagonal();
  parallel_ranges(right_sides.rows(), right_sides.rows() * used().size() / 16.0, [&](Range mine) {
    auto rows = right_sides.middleRows(mine.begin, mine.size());
    used().transpose().triangularView<Eigen::Upper>().solveInPlace<Eigen::OnTheRight>(rows);
    used().triangularView<Eigen::Lower>().solveInPlace<Eigen::OnTheRight>(rows);
  });
  return right_sides *= scale.asDiagonal();
}

RowMatrix Factor::unscaled_lower() const {
  RowMatrix result = used().triangularView<Eigen::Lower>();
  result.array().colwise() *= (scale.array() > 0).select(scale.array().inverse(), 0);
  return result;
}

Factor cholesky(const Eigen::Ref<const Matrix>& matrix, const Vector& sizes, double ridge,
                double rounding) {
  constexpr double kHopeless = 1e20;
  const Index size = matrix.rows();
  Factor factor{(sizes.array() > 0).select(sizes.array().rsqrt(), 0),
                uninitialised<Matrix>(size, size),
                ridge,
                {}};
  for (; factor.ridge < kHopeless; factor.ridge = 10 * std::max(factor.ridge, rounding)) {
    parallel_ranges(size, square(size) / 4, [&](Range mine) {
      for (Index j = mine.begin; j < mine.end; ++j) {
        factor.lower.col(j).tail(size - j) =
            factor.scale[j] *
            factor.scale.tail(size - j).cwiseProduct(matrix.col(j).tail(size - j));
        factor.lower(j, j) += sizes[j] > 0 ? factor.ridge : 1;
      }
    });
    if (factor_in_place(factor.lower)) return factor;
  }
  factor.lower.setIdentity();  // The matrix is not finite, and only its sizes are of any use.
  return factor;
}

}  // namespace sgfast
