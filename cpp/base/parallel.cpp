#include "base/parallel.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <utility>

#ifdef _OPENMP
#include <omp.h>
#include <pthread.h>
#endif

namespace sgfast {
namespace {

struct Cancelled : std::exception {};

void (*interrupt_poll)() = nullptr;
thread_local const std::atomic<bool>* team_failed = nullptr;
thread_local bool is_worker = false;
[[maybe_unused]] bool has_lost_threads = false;

}  // namespace

#ifdef _OPENMP
int thread_limit() { return team_failed != nullptr ? 1 : omp_get_max_threads(); }
void set_thread_limit(int threads) { omp_set_num_threads(threads); }
int processors() { return omp_get_num_procs(); }
#ifdef KMP_VERSION_MAJOR
// LLVM's runtime cannot safely end its threads, and scikit-learn turns off its own fork handlers.
void release_threads() {}
void survive_forks() {
  pthread_atfork(nullptr, nullptr, [] { has_lost_threads = true; });
}
#else
void release_threads() { omp_pause_resource_all(omp_pause_soft); }
void survive_forks() { pthread_atfork(release_threads, nullptr, nullptr); }
#endif
#else
int thread_limit() { return 1; }
void set_thread_limit(int /*threads*/) {}
int processors() { return 1; }
void release_threads() {}
void survive_forks() {}
#endif

int threads_for(double work) {
  constexpr double kWorkPerThread = 3e4;
  if (work < 2 * kWorkPerThread) return 1;
  return static_cast<int>(std::min<double>(work / kWorkPerThread, thread_limit()));
}

void parallel(int tasks, const std::function<void(int)>& task) {
  if (tasks == 1) {
    task(0);
    return;
  }
  std::atomic<bool> failed = false;
  std::exception_ptr failure;
  const bool* const caller = &is_worker;
#pragma omp parallel for schedule(static) num_threads(tasks) if (!has_lost_threads)
  for (int index = 0; index < tasks; ++index) {
    const auto* const outer_team = std::exchange(team_failed, &failed);
    if (&is_worker != caller) is_worker = true;
    try {
      task(index);
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
    team_failed = outer_team;
  }
  if (failure) std::rethrow_exception(failure);
}

void parallel_ranges(Index count, double work, const std::function<void(Range)>& body) {
  const int tasks = threads_for(work);
  parallel(tasks, [&](int task) { body(share(count, task, tasks)); });
}

void checkpoint() {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::milliseconds kInterval(40);
  thread_local Clock::time_point last_poll;

  if (team_failed != nullptr && *team_failed) throw Cancelled();
  if (is_worker || interrupt_poll == nullptr) return;
  const auto now = Clock::now();
  if (now - last_poll < kInterval) return;
  last_poll = now;
  interrupt_poll();
}

void set_interrupt_poll(void (*poll)()) { interrupt_poll = poll; }

}  // namespace sgfast
