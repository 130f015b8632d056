// Compiled without contraction: a fused multiply-add in the wrong place undoes the compensation.
#include "data/exact_residuals.hpp"

#include <cmath>

#include "base/parallel.hpp"

namespace sgfast {
namespace {

// Adds a * b to the unevaluated sum high + low, keeping both rounding errors (Ogita, Rump, Oishi).
inline void add_product(double a, double b, double& high, double& low) {
  const double product = a * b;
  const double sum = high + product;
  const double taken = sum - high;
  low += std::fma(a, b, -product) + ((high - (sum - taken)) + (product - taken));
  high = sum;
}

// Folds the first 2 * kHalf unevaluated sums into the first.
template <Index kHalf>
void fold_chains(double* highs, double* lows) {
#pragma omp simd
  for (Index c = 0; c < kHalf; ++c) {
    add_product(highs[kHalf + c], 1, highs[c], lows[c]);
    lows[c] += lows[kHalf + c];
  }
  if constexpr (kHalf > 1) fold_chains<kHalf / 2>(highs, lows);
}

template <class Row>
void add_dot(Row row, const double* x, double& high, double& low) {
  constexpr Index kChains = 8;
  Index k = 0;
  if (row.size >= 2 * kChains) {
    double highs[kChains] = {};
    double lows[kChains] = {};
    for (; k + kChains <= row.size; k += kChains) {
#pragma omp simd
      for (Index c = 0; c < kChains; ++c) {
        add_product(row.value(k + c), x[row.column(k + c)], highs[c], lows[c]);
      }
    }
    fold_chains<kChains / 2>(highs, lows);
    add_product(highs[0], 1, high, low);
    low += lows[0];
  }
  for (; k < row.size; ++k) add_product(row.value(k), x[row.column(k)], high, low);
}

}  // namespace

double exact_least_squares(const Design& design, const Vector& x, const double* target,
                           const double* offset, const double* weights, Vector& gradient) {
  const Index features = design.features();
  const int tasks = threads_for(4 * design.work());
  std::vector<Matrix> sums(tasks);
  Vector values(tasks);
  parallel(tasks, [&](int task) {
    const Range mine = share(design.rows(), task, tasks);
    sums[task].setZero(features + 1, 2);
    double* const highs = sums[task].col(0).data();
    double* const lows = sums[task].col(1).data();
    double value = 0;
    design.visit([&](const auto& rows) {
      for (Index i = mine.begin; i < mine.end; ++i) {
        if (i % 4096 == 0) checkpoint();
        const auto row = rows[i];
        double high = -target[i];
        double low = 0;
        if (offset != nullptr) add_product(offset[i], 1, high, low);
        if (design.intercept()) add_product(x[features], 1, high, low);
        add_dot(row, x.data(), high, low);
        const double residual = high + low;
        const double amount = weights != nullptr ? weights[i] * residual : residual;
        value += 0.5 * amount * residual;
#pragma omp simd
        for (Index k = 0; k < row.size; ++k) {
          add_product(amount, row.value(k), highs[row.column(k)], lows[row.column(k)]);
        }
        add_product(amount, 1, highs[features], lows[features]);
      }
    });
    values[task] = value;
  });

  const double scale = weights != nullptr ? 1 : 1.0 / design.rows();
  gradient.resize(design.columns());
  for (Index j = 0; j < gradient.size(); ++j) {
    double high = 0;
    double low = 0;
    for (const Matrix& partial : sums) {
      add_product(partial(j, 0), 1, high, low);
      low += partial(j, 1);
    }
    gradient[j] = scale * (high + low);
  }
  return scale * values.sum();
}

}  // namespace sgfast
