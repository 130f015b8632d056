#include "data/targets.hpp"

#include <numeric>

#include "base/parallel.hpp"

namespace sgfast {

ResidualSums residual_sums(const Design& design, const VectorView& weights,
                           const Vector& parameters, const Targets& targets) {
  const Index count = targets.cols();
  const int tasks = threads_for(design.work() * (1 + count) / 2);
  std::vector<ResidualSums> sums(tasks);
  parallel(tasks, [&](int task) {
    const Range mine = share(design.rows(), task, tasks);
    Indices rows(mine.size());
    std::iota(rows.begin(), rows.end(), mine.begin);
    Vector squares = Vector::Zero(count);
    const auto weigh_residuals = [&](Range block, double* values) {
      for (Index i = mine.begin + block.begin; i < mine.begin + block.end; ++i, values += count) {
#pragma omp simd
        for (Index k = 0; k < count; ++k) {
          const double residual = targets(i, k) - values[k];
          values[k] = weights[i] * residual;
          squares[k] += values[k] * residual;
        }
      }
      return Sums(0, 0);
    };
    design.select(std::move(rows)).sweep(&parameters, count, weigh_residuals, &sums[task].products);
    sums[task].squares = std::move(squares);
  });
  for (int task = 1; task < tasks; ++task) {
    sums[0].products += sums[task].products;
    sums[0].squares += sums[task].squares;
  }
  return std::move(sums[0]);
}

Vector gram_product(const Design& design, const VectorView& weights, const Vector& directions) {
  const Index count = directions.size() / design.columns();
  const auto weigh = [&](Range block, double* values) {
    RowMatrix::Map(values, block.size(), count).array().colwise() *=
        weights.segment(block.begin, block.size()).array();
    return Sums(0, 0);
  };
  Vector product;
  design.sweep(&directions, count, weigh, &product);
  return product;
}

}  // namespace sgfast
