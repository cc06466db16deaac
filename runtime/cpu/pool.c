// Each thread has a contiguous share of a job's tasks. It works through that from the front, and
// then steals from the backs of the others, so neighbouring tasks mostly stay on one core.
//
// A job ends when its tasks have, not when every worker has seen it. So a worker that is asleep or
// descheduled delays nothing unless it holds tasks. It reads the job only after claiming some,
// which is safe however late it comes: the job cannot change until those tasks are reported done.
#include "runtime/cpu/pool.h"

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/core/clock.h"
#include "runtime/cpu/quota.h"

enum {
  /// Two lines, because processors prefetch them in pairs.
  kCacheLine = 128,
  /// Kernels need little, but the host's thread-local storage comes out of it too.
  kStackBytes = 1 << 20,
  /// Outlasts the gaps within a run, and wastes little of a core after one.
  kSpinNanoseconds = 500 * 1000,
  kSpinsPerClockReading = 64,
  /// A claim takes this fraction of what is left in a share. Claims shrink towards the end of a
  /// job, so there are few of them and threads still finish together.
  kOwnFraction = 4,
  kStolenFraction = 4,
};

/// A word that threads can wait on.
typedef struct Signal {
  alignas(kCacheLine) atomic_uint value;
  atomic_uint sleepers;
} Signal;

/// Units of work from `front` up to `back`. A unit is one task unless they overflow 32 bits.
typedef struct Run {
  uint32_t front;
  uint32_t back;
} Run;

typedef struct Worker {
  /// The unclaimed part of its share: a Run, packed so that either end can be claimed atomically.
  alignas(kCacheLine) atomic_uint_least64_t share;
  Pool* pool;
  pthread_t thread;
  void* scratch;
} Worker;

typedef struct Job {
  SaliconCpuKernel* kernel;
  void* const* arguments;
  const int64_t* dimensions;
  int64_t tasks;
  int64_t tasksPerUnit;
} Job;

struct Pool {
  /// Changes with each job.
  Signal generation;
  /// The job's units that are not yet reported done.
  Signal unfinished;
  alignas(kCacheLine) Job job;
  atomic_bool stopping;
  int threads;
  /// Counts the caller's thread, which is worker 0.
  int started;
  pid_t process;
  Worker workers[];
};

static void relax(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("isb");
#endif
}

static bool spinWhileEqual(Signal* signal, unsigned seen) {
  for (int64_t deadline = 0;;) {
    for (int spin = 0; spin < kSpinsPerClockReading; ++spin) {
      if (atomic_load_explicit(&signal->value, memory_order_relaxed) != seen) return true;
      relax();
    }
    const int64_t now = nanosecondsNow();
    if (deadline == 0) deadline = now + kSpinNanoseconds;
    if (now >= deadline) return false;
  }
}

/// Returns the signal's value once it may have changed from `seen`.
static unsigned awaitChange(Signal* signal, unsigned seen) {
  if (!spinWhileEqual(signal, seen)) {
    atomic_fetch_add(&signal->sleepers, 1);
    syscall(SYS_futex, &signal->value, FUTEX_WAIT_PRIVATE, seen, NULL, NULL, 0);
    atomic_fetch_sub(&signal->sleepers, 1);
  }
  return atomic_load(&signal->value);
}

static void wakeSleepers(Signal* signal) {
  if (atomic_load(&signal->sleepers) == 0) return;
  syscall(SYS_futex, &signal->value, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

static uint64_t pack(Run run) { return (uint64_t)run.front << 32 | run.back; }

static bool claim(Worker* worker, bool isOwner, Run* claimed) {
  const uint32_t fraction = isOwner ? kOwnFraction : kStolenFraction;
  uint64_t word = atomic_load_explicit(&worker->share, memory_order_relaxed);
  for (;;) {
    const Run left = {(uint32_t)(word >> 32), (uint32_t)word};
    if (left.front == left.back) return false;
    const uint32_t count = (left.back - left.front + fraction - 1) / fraction;
    const uint32_t cut = isOwner ? left.front + count : left.back - count;
    const Run lower = {left.front, cut};
    const Run upper = {cut, left.back};
    if (atomic_compare_exchange_weak_explicit(&worker->share, &word, pack(isOwner ? upper : lower),
                                              memory_order_acquire, memory_order_relaxed)) {
      *claimed = isOwner ? lower : upper;
      return true;
    }
  }
}

/// Does tasks until no share has any left.
static void work(Pool* pool, int self) {
  const Job* job = &pool->job;
  unsigned done = 0;
  for (int distance = 0; distance < pool->threads; ++distance) {
    Worker* worker = &pool->workers[(self + distance) % pool->threads];
    for (Run run; claim(worker, distance == 0, &run); done += run.back - run.front) {
      const int64_t end = run.back * job->tasksPerUnit;
      job->kernel(job->arguments, job->dimensions, run.front * job->tasksPerUnit,
                  end < job->tasks ? end : job->tasks, pool->workers[self].scratch);
    }
  }
  if (done > 0 && atomic_fetch_sub(&pool->unfinished.value, done) == done) {
    wakeSleepers(&pool->unfinished);
  }
}

static void* serve(void* argument) {
  Worker* worker = argument;
  Pool* pool = worker->pool;
  for (unsigned seen = 0;;) {
    seen = awaitChange(&pool->generation, seen);
    if (atomic_load(&pool->stopping)) return NULL;
    work(pool, (int)(worker - pool->workers));
  }
}

static void announce(Pool* pool) {
  atomic_fetch_add(&pool->generation.value, 1);
  wakeSleepers(&pool->generation);
}

void poolRun(Pool* pool, SaliconCpuKernel* kernel, void* const* arguments,
             const int64_t* dimensions, int64_t tasks) {
  if (tasks == 1 || pool->threads == 1) {
    kernel(arguments, dimensions, 0, tasks, pool->workers[0].scratch);
    return;
  }
  const int64_t tasksPerUnit = tasks / INT32_MAX + 1;
  const int64_t units = (tasks + tasksPerUnit - 1) / tasksPerUnit;
  pool->job = (Job){kernel, arguments, dimensions, tasks, tasksPerUnit};
  atomic_store_explicit(&pool->unfinished.value, (unsigned)units, memory_order_relaxed);
  for (int index = 0; index < pool->threads; ++index) {
    const Run share = {(uint32_t)(units * index / pool->threads),
                       (uint32_t)(units * (index + 1) / pool->threads)};
    atomic_store_explicit(&pool->workers[index].share, pack(share), memory_order_release);
  }
  announce(pool);

  work(pool, 0);
  for (unsigned left = atomic_load(&pool->unfinished.value); left != 0;) {
    left = awaitChange(&pool->unfinished, left);
  }
}

static int processorsOfAffinity(void) {
  cpu_set_t set;
  if (sched_getaffinity(0, sizeof set, &set) == 0) return CPU_COUNT(&set);
  const long online = sysconf(_SC_NPROCESSORS_ONLN);
  return online > 0 ? (int)online : 1;
}

int usableProcessors(void) {
  const int allowed = processorsOfAffinity();
  const int quota = processorQuota("/proc/self");
  return quota < allowed ? quota : allowed;
}

static void startWorkers(Pool* pool) {
  pthread_attr_t attributes;
  if (pthread_attr_init(&attributes) != 0) return;
  pthread_attr_setstacksize(&attributes, kStackBytes);
  // Workers inherit the mask, so the program's signals go to the program's threads.
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  for (; pool->started < pool->threads; ++pool->started) {
    Worker* worker = &pool->workers[pool->started];
    worker->pool = pool;
    if (pthread_create(&worker->thread, &attributes, serve, worker) != 0) break;
  }
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
  pthread_attr_destroy(&attributes);
}

Pool* poolCreate(int threads, size_t scratchBytes) {
  const size_t stride = (scratchBytes + kCacheLine - 1) / kCacheLine * kCacheLine;
  const size_t bytes = sizeof(Pool) + (size_t)threads * (sizeof(Worker) + stride);
  Pool* pool = aligned_alloc(kCacheLine, bytes);
  if (!pool) return NULL;
  memset(pool, 0, bytes);
  char* scratch = (char*)&pool->workers[threads];
  for (int index = 0; index < threads; ++index) {
    pool->workers[index].scratch = scratch + (size_t)index * stride;
  }
  pool->threads = threads;
  pool->started = 1;
  pool->process = getpid();
  startWorkers(pool);
  if (pool->started == threads) return pool;
  poolDestroy(pool);
  return NULL;
}

void poolDestroy(Pool* pool) {
  // A forked child has no workers. Its caller has been stealing every share.
  if (pool->process == getpid()) {
    atomic_store(&pool->stopping, true);
    announce(pool);
    for (int index = 1; index < pool->started; ++index) {
      pthread_join(pool->workers[index].thread, NULL);
    }
  }
  free(pool);
}
