#include "losses/classes.hpp"

#include <algorithm>

#include "base/parallel.hpp"

namespace sgfast {

RowMatrix class_probabilities(const Scores& scores) {
  const Index classes = std::max<Index>(scores.cols(), 2);
  RowMatrix result(scores.rows(), classes);
  parallel_ranges(scores.rows(), 4.0 * result.size(), [&](Range mine) {
    for (Index top = mine.begin; top < mine.end; top += kBlockRows) {
      const Index bottom = std::min(top + kBlockRows, mine.end);
      for (Index i = top; i < bottom; ++i) {
        if (scores.cols() == 1) {
          result(i, 0) = std::min(-scores(i, 0), 0.0);
          result(i, 1) = std::min(scores(i, 0), 0.0);
        } else {
          result.row(i) = scores.row(i).array() - scores.row(i).maxCoeff();
        }
      }
      Span block(&result(top, 0), (bottom - top) * classes);
      block = block.exp();
      // Eigen's exponential never reaches 0.
      for (double& p : block) p = p < std::numeric_limits<double>::min() ? 0 : p;
      for (Index i = top; i < bottom; ++i) result.row(i) /= result.row(i).sum();
    }
  });
  return result;
}

Eigen::VectorX<Index> best_classes(const Scores& scores) {
  Eigen::VectorX<Index> result(scores.rows());
  parallel_ranges(scores.rows(), 0.5 * scores.size(), [&](Range mine) {
    for (Index i = mine.begin; i < mine.end; ++i) {
      double top = scores(i, 0);
      Index best = static_cast<Index>(scores.cols() == 1 && top > 0);
      for (Index k = 1; k < scores.cols(); ++k) {
        best += (k - best) * static_cast<Index>(scores(i, k) > top);  // A branch would be missed.
        top = std::max(top, scores(i, k));
      }
      result[i] = best;
    }
  });
  return result;
}

}  // namespace sgfast
