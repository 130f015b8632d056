#include "floors.hpp"

#include <benchmark/benchmark.h>

#include <array>
#include <chrono>

#include "base/parallel.hpp"

namespace sgfast::micro {
namespace {

// The best of several runs of task(0), ..., task(thread_limit() - 1).
double least_seconds(const std::function<void(int)>& task) {
  using Clock = std::chrono::steady_clock;
  double least = kInfinity;
  for (int run = 0; run < 10; ++run) {
    const auto start = Clock::now();
    parallel(thread_limit(), task);
    least = std::min(least, std::chrono::duration<double>(Clock::now() - start).count());
  }
  return least;
}

}  // namespace

double seconds_to_read(const std::vector<Bytes>& stretches) {
  constexpr Index kAhead = 4;
  constexpr std::size_t kLine = 64;
  const int tasks = thread_limit();
  // Touching one byte of each cache line brings in all of it.
  return least_seconds([&](int task) {
    const Range mine = share(std::ssize(stretches), task, tasks);
    std::byte digest{};
    for (Index i = mine.begin; i < mine.end; ++i) {
      const Bytes now = stretches[i];
      const Bytes later = stretches[std::min(i + kAhead, mine.end - 1)];
      for (std::size_t k = 0; k < now.size(); k += kLine) {
        __builtin_prefetch(later.data() + k);
        digest ^= now[k];
      }
    }
    benchmark::DoNotOptimize(digest);
  });
}

double seconds_to_compute(double operations, bool is_single_precision) {
  using Pack = double __attribute__((vector_size(EIGEN_MAX_ALIGN_BYTES)));
  constexpr int kChains = 12;  // Enough to hide the latency, and few enough to stay in registers.
  constexpr int kRounds = 2'000'000;
  const double seconds = least_seconds([](int task) {
    std::array<Pack, kChains> sums;
    for (int chain = 0; chain < kChains; ++chain) sums[chain] = Pack{} + (task + chain + 0.1);
    for (int round = 0; round < kRounds; ++round) {
#pragma GCC unroll 12
      for (Pack& sum : sums) sum = sum * 0.999 + 0.5;
    }
    Pack total{};
    for (const Pack& sum : sums) total += sum;
    benchmark::DoNotOptimize(total);
  });
  const double lanes = sizeof(Pack) / (is_single_precision ? 4.0 : 8.0);
  return seconds * operations / (2 * lanes * kChains * kRounds * thread_limit());
}

}  // namespace sgfast::micro
