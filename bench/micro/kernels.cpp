// The kernels of a logistic regression, on random data shaped like Fashion-MNIST and like a bag of
// words. "floor" is the machine's least time for the same reading or arithmetic, and "x_floor" is
// the kernel's time as a multiple of it.
#include <benchmark/benchmark.h>

#include <chrono>
#include <random>

#include "base/parallel.hpp"
#include "data/gram.hpp"
#include "floors.hpp"
#include "linalg/factor.hpp"
#include "solvers/row_gradient.hpp"

namespace sgfast::micro {
namespace {

// A matrix with `length` stored entries in each row, and its labels.
template <class Value, Index kRows, Index kFeatures, Index kLength = kFeatures>
class Data {
 public:
  static const Data& get() {
    static const Data data;
    return data;
  }

  Design design() const {
    if constexpr (kLength == kFeatures) {
      return {Dense<Value>{values_.data(), kFeatures}, kRows, kFeatures, true};
    } else {
      return {Csr<Value, int>{values_.data(), columns_.data(), starts_.data()}, kRows, kFeatures,
              true};
    }
  }

  std::unique_ptr<LinearObjective> objective() const {
    const Samples samples{labels_.data(), nullptr, nullptr};
    auto objective = std::make_unique<LinearObjective>(design(), logistic_loss(), samples, 0);
    objective->set_penalty(Vector::Constant(kFeatures + 1, 1e-4), Vector::Zero(kFeatures + 1));
    return objective;
  }

  double seconds_to_read(IndexSpan rows) const {
    std::vector<Bytes> stretches;
    for (const Index i : rows) {
      stretches.push_back(as_bytes(std::span(&values_[i * kLength], kLength)));
      if (kLength < kFeatures)
        stretches.push_back(as_bytes(std::span(&columns_[i * kLength], kLength)));
    }
    return micro::seconds_to_read(stretches);
  }

 private:
  Data() : values_(kRows * kLength), labels_(kRows) {
    std::minstd_rand random;
    const auto uniform = [&] { return std::generate_canonical<float, 24>(random); };
    std::ranges::generate(values_, uniform);
    std::ranges::generate(labels_, [&] { return std::round(uniform()); });
    if (kLength == kFeatures) return;
    constexpr Index kStride = kFeatures / kLength;
    for (Index k = 0; k < kRows * kLength; ++k)
      columns_.push_back(k % kLength * kStride + random() % kStride);
    for (Index i = 0; i <= kRows; ++i) starts_.push_back(i * kLength);
  }

  std::vector<Value> values_;
  std::vector<int> columns_;
  std::vector<int> starts_;
  std::vector<double> labels_;
};

using Dense64 = Data<double, 60'000, 784>;
using Dense32 = Data<float, 60'000, 784>;
using Sparse = Data<double, 25'000, 75'000, 150>;

template <class Kernel>
void time_beside_floor(benchmark::State& state, double floor, Kernel kernel) {
  const auto start = std::chrono::steady_clock::now();
  for (auto _ : state) kernel();
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  state.counters["floor_ms"] = 1e3 * floor;
  state.counters["x_floor"] = seconds.count() / state.iterations() / floor;
}

template <class Kernel>
void time_arithmetic(benchmark::State& state, double operations, bool is_single, Kernel kernel) {
  time_beside_floor(state, seconds_to_compute(operations, is_single), kernel);
  state.counters["FLOP"] = {operations, benchmark::Counter::kIsIterationInvariantRate};
}

// One shuffled epoch.
template <class Source>
void per_sample_steps(benchmark::State& state) {
  set_thread_limit(1);
  const auto objective = Source::get().objective();
  const Index rows = objective->samples();
  const Index size = objective->size();
  Sampler sampler(rows, false, 0);
  StochasticState start;
  start.iterate.setZero(size);
  RowGradient solver(*objective, start, sampler, {},
                     RowMetric(Vector::Ones(size), Vector::Zero(size - 1)), 1, 0);
  const std::vector<double> steps(rows, 1e-3);
  const Indices batch_sizes(rows, 1);
  time_beside_floor(state, Source::get().seconds_to_read(sampler.draw(rows)),
                    [&] { solver.advance(steps, batch_sizes); });
  state.SetItemsProcessed(state.iterations() * rows);
}

// One shuffled epoch.
template <class Source>
void mini_batch_gradients(benchmark::State& state) {
  set_thread_limit(state.range(1));
  const auto objective = Source::get().objective();
  const Index batch = state.range(0);
  const Vector x = Vector::Random(objective->size()) / 10;
  Vector gradient;
  Sampler sampler(objective->samples(), false, 0);
  const IndexSpan order = sampler.draw(objective->samples() / batch * batch);
  time_beside_floor(state, Source::get().seconds_to_read(order), [&] {
    for (IndexSpan rest = order; !rest.empty(); rest = rest.subspan(batch)) {
      objective->batch_gradient(x, rest.first(batch), gradient);
    }
  });
}

template <class Source>
void full_gradient(benchmark::State& state) {
  set_thread_limit(state.range(0));
  const auto objective = Source::get().objective();
  Point point;
  point.x = Vector::Random(objective->size()) / 10;
  Indices order(objective->samples());
  std::iota(order.begin(), order.end(), 0);
  time_beside_floor(state, Source::get().seconds_to_read(order),
                    [&] { objective->evaluate(point); });
}

// The lower triangle of X' D X, summed in the data's own precision.
template <class Source>
void hessian(benchmark::State& state) {
  constexpr bool kIsSingle = std::is_same_v<Source, Dense32>;
  set_thread_limit(state.range(0));
  const Design design = Source::get().design();
  Frame frame{Indices(design.features()), Vector::Constant(design.features(), 0.5), {}};
  std::iota(frame.features.begin(), frame.features.end(), 0);
  const Vector weights = Vector::Constant(design.rows(), 0.25 / design.rows());
  const Vector sizes = Vector::Ones(design.columns());
  time_arithmetic(state, design.rows() * square(design.columns()), kIsSingle, [&] {
    benchmark::DoNotOptimize(kIsSingle ? single_precision_gram(design, weights, frame, sizes)
                                       : gram(design, weights, frame).core);
  });
}

void cholesky_factor(benchmark::State& state) {
  set_thread_limit(state.range(1));
  const Index size = state.range(0);
  const Matrix matrix = Matrix::Random(size, size) + size * Matrix::Identity(size, size);
  const Vector sizes = matrix.diagonal();
  time_arithmetic(state, size * square(size) / 3, false,
                  [&] { benchmark::DoNotOptimize(cholesky(matrix, sizes, 0)); });
}

using Benchmark = benchmark::internal::Benchmark;
const std::vector<std::int64_t> kThreads{1, thread_limit()};

void wall_clock(Benchmark* benchmark) { benchmark->Unit(benchmark::kMillisecond)->UseRealTime(); }
void by_threads(Benchmark* benchmark) {
  wall_clock(benchmark->ArgName("threads")->ArgsProduct({kThreads}));
}
void by_batch(Benchmark* benchmark) {
  wall_clock(benchmark->ArgNames({"batch", "threads"})->ArgsProduct({{32, 1024}, kThreads}));
}
void by_size(Benchmark* benchmark) {
  wall_clock(benchmark->ArgNames({"size", "threads"})->ArgsProduct({{785, 3000}, kThreads}));
}

BENCHMARK(per_sample_steps<Dense64>)->Apply(wall_clock);
BENCHMARK(per_sample_steps<Dense32>)->Apply(wall_clock);
BENCHMARK(per_sample_steps<Sparse>)->Apply(wall_clock);
BENCHMARK(mini_batch_gradients<Dense64>)->Apply(by_batch);
BENCHMARK(full_gradient<Dense64>)->Apply(by_threads);
BENCHMARK(full_gradient<Dense32>)->Apply(by_threads);
BENCHMARK(full_gradient<Sparse>)->Apply(by_threads);
BENCHMARK(hessian<Dense64>)->Apply(by_threads);
BENCHMARK(hessian<Dense32>)->Apply(by_threads);
BENCHMARK(cholesky_factor)->Apply(by_size);

}  // namespace
}  // namespace sgfast::micro
