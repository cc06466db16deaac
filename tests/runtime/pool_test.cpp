#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <memory>
#include <thread>
#include <vector>

extern "C" {
#include "runtime/cpu/pool.h"
}

namespace {

using ::testing::Each;
using PoolHandle = std::unique_ptr<Pool, decltype(&poolDestroy)>;

PoolHandle makePool(int threads) { return {poolCreate(threads, 0), poolDestroy}; }

/// Calls `body(first, end)` as a kernel.
template <typename Body>
void runTasks(const PoolHandle& pool, int64_t tasks, Body body) {
  const std::array<void*, 1> arguments = {&body};
  const auto kernel = [](void* const* pointers, const int64_t*, int64_t first, int64_t end, void*) {
    (*static_cast<Body*>(pointers[0]))(first, end);
  };
  poolRun(pool.get(), kernel, arguments.data(), nullptr, tasks);
}

std::vector<int> countVisits(const PoolHandle& pool, int64_t tasks) {
  std::vector<int> visits(tasks);
  runTasks(pool, tasks, [&](int64_t first, int64_t end) {
    for (int64_t task = first; task < end; ++task) ++visits[task];
  });
  return visits;
}

TEST(Pool, DoesEachTaskOnceThroughManyJobsInARow) {
  for (const int threads : {1, 2, 3, 7}) {
    const PoolHandle pool = makePool(threads);
    for (int job = 0; job < 2000; ++job) {
      ASSERT_THAT(countVisits(pool, 1 + job % 61), Each(1)) << threads << " threads";
    }
  }
}

TEST(Pool, RunsASingleTaskOnTheCallersThread) {
  std::thread::id runner;
  runTasks(makePool(4), 1, [&](int64_t, int64_t) { runner = std::this_thread::get_id(); });
  EXPECT_EQ(runner, std::this_thread::get_id());
}

TEST(Pool, WakesASleepingWorkerToStealFromAStalledThread) {
  constexpr int64_t kTasks = 64;
  const PoolHandle pool = makePool(2);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  std::atomic<int64_t> done = 0;
  int64_t held = 0;
  runTasks(pool, kTasks, [&](int64_t first, int64_t end) {
    if (first == 0) {
      held = end;
      while (done < kTasks - held) std::this_thread::yield();
    }
    done += end - first;
  });
  EXPECT_EQ(done, kTasks);
  EXPECT_LT(held, kTasks / 2);
}

TEST(Pool, WaitsForAWorkerThatOutlastsTheSpin) {
  const std::thread::id caller = std::this_thread::get_id();
  std::atomic<bool> started = false;
  bool ended = false;
  const PoolHandle pool = makePool(2);
  runTasks(pool, 2, [&](int64_t, int64_t) {
    if (std::this_thread::get_id() == caller) {
      while (!started) std::this_thread::yield();
      return;
    }
    started = true;
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    ended = true;
  });
  EXPECT_TRUE(ended);
}

TEST(Pool, CoversMoreTasksThanFitInThirtyTwoBits) {
  constexpr int64_t kTasks = (int64_t{5} << 32) + 3;
  std::atomic<int64_t> covered = 0;
  runTasks(makePool(3), kTasks, [&](int64_t first, int64_t end) { covered += end - first; });
  EXPECT_EQ(covered, kTasks);
}

TEST(Pool, WorksInAForkedChild) {
  PoolHandle pool = makePool(3);
  const pid_t child = fork();
  if (child == 0) {
    const bool isRight = countVisits(pool, 100) == std::vector(100, 1);
    pool.reset();
    _exit(isRight ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
