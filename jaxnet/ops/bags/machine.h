// How a kernel uses the machine: the widest vectors that it has, and as many threads as XLA.

#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <mutex>
#include <thread>

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;

using Floats = ffi::Buffer<ffi::F32>;
using Ints = ffi::Buffer<ffi::S32>;
using Numbers = ffi::Span<const int32_t>;

// `define(name, lanes, target)` must define a constant called `name`. LOOPS_HERE is one of those.
#ifdef __x86_64__
#define FOR_EACH_MACHINE(define)                       \
  define(baseline, 4, )                                \
  define(avx2, 8, __attribute__((target("avx2,fma")))) \
  define(avx512, 16, __attribute__((target("avx512f,avx512vl,fma"))))
#define LOOPS_HERE (chosen_lanes == 16 ? avx512 : chosen_lanes == 8 ? avx2 : baseline)
#else
#define FOR_EACH_MACHINE(define) define(baseline, 4, )
#define LOOPS_HERE baseline
#endif

inline int widest_lanes([[maybe_unused]] int bits) {
#ifdef __x86_64__
  __builtin_cpu_init();
  if (bits >= 512 && __builtin_cpu_supports("avx512vl")) return 16;
  if (bits >= 256 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return 8;
#endif
  return 4;
}

inline std::atomic<int> chosen_lanes = widest_lanes(512);

// Yields until `value` is no longer `old`, and sleeps once that has taken longer than `patience`.
inline void await_change(const std::atomic<int>& value, int old, std::chrono::microseconds patience) {
  const auto end = std::chrono::steady_clock::now() + patience;
  while (value == old) std::chrono::steady_clock::now() < end ? std::this_thread::yield() : value.wait(old);
}

// Threads that help with the latest work. Unlike XLA's they stay awake between the kernels of one
// step, since a core that has slept is slow to start, and in a virtual machine has lost its cache.
class Helpers {
 public:
  void offer(int count, std::function<void()> work) {
    {
      std::lock_guard lock(mutex_);
      work_ = std::move(work), wanted_ = count;
      // They inherit XLA's way with denormals from the thread that starts them.
      for (; started_ < count; ++started_) std::thread(&Helpers::help, this, started_, offers_.load()).detach();
      ++offers_;
    }
    offers_.notify_all();
  }

 private:
  void help(int rank, int seen) {
    for (std::function<void()> work;;) {
      await_change(offers_, seen, std::chrono::microseconds(work ? 1000 : 0));
      {
        std::lock_guard lock(mutex_);
        seen = offers_, work = rank < wanted_ ? work_ : nullptr;
      }
      if (work) work();
    }
  }

  std::mutex mutex_;
  std::function<void()> work_;
  std::atomic<int> offers_ = 0;
  int started_ = 0, wanted_ = 0;
};

// The caller works too, and waits only for tasks that have begun, so busy helpers cannot block it.
inline void in_parallel(int threads, int tasks, std::function<void(int)> task) {
  static Helpers& helpers = *new Helpers;  // never destroyed, as its threads never end
  struct Progress {
    std::atomic<int> next = 0, done = 0;
    std::function<void(int)> task;
  };
  auto progress = std::make_shared<Progress>();
  progress->task = std::move(task);
  auto work = [progress, tasks] {
    for (int at; (at = progress->next++) < tasks;) {
      progress->task(at);
      if (++progress->done == tasks) progress->done.notify_one();
    }
  };
  if (std::min(threads, tasks) > 1) helpers.offer(std::min(threads, tasks) - 1, work);
  work();
  for (int done; (done = progress->done) < tasks;) await_change(progress->done, done, std::chrono::microseconds(100));
}
