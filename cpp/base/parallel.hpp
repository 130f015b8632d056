// The only door to OpenMP. Work is split by task number, never by which thread happens to run it,
// so a result depends on the thread count alone.
#pragma once

#include <functional>

#include "base/types.hpp"

namespace sgfast {

// The limit belongs to the calling thread.
int thread_limit();
void set_thread_limit(int threads);
// Those on which the calling thread may now run.
int processors();

// How many threads repay their start-up on `work`, counted in multiply-adds on scattered memory.
int threads_for(double work);

// Runs task(0), ..., task(tasks - 1), one a thread, and rethrows the first exception of any.
void parallel(int tasks, const std::function<void(int)>& task);

// The part of `count` items that falls to one of `tasks`.
inline Range share(Index count, int task, int tasks) {
  return {count * task / tasks, count * (task + 1) / tasks};
}

// Runs body(range) over `count` items that cost `work` in all.
void parallel_ranges(Index count, double work, const std::function<void(Range)>& body);

// Long computations call this often. It throws if the user interrupted or a fellow task failed.
void checkpoint();

// `poll` throws to interrupt.
// It is called every few hundredths of a second, on the caller's thread.
void set_interrupt_poll(void (*poll)());

// Idle threads spin for milliseconds, on cores that the caller may want for threads of its own.
void release_threads();

// Without this, a child forked after a threaded region hangs in its first one.
void survive_forks();

}  // namespace sgfast
