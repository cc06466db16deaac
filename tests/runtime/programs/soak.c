// 100,000 runs from eight threads give the same bits, and the process grows by nothing.
#define _GNU_SOURCE
#include <limits.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "affine_runs.h"

enum { kThreads = 8, kWarmUpRuns = 100, kRuns = 100000 / kThreads };

static const salicon_interface* affine;
static salicon_model* model;
static pthread_barrier_t barrier;

typedef struct Memory {
  long heapBytes;
  long residentKiB;
} Memory;

/// The number that `format` reads from the first line that has one, or else -1.
static long scanLines(const char* path, const char* format) {
  FILE* file = fopen(path, "r");
  CHECK(file);
  long number = -1;
  char line[256];
  while (fgets(line, sizeof line, file) && sscanf(line, format, &number) != 1) continue;
  fclose(file);
  return number;
}

/// A thread that sleeps has the state S, after its id and its name.
static int countThreadsAwake(void) {
  DIR* threads = opendir("/proc/self/task");
  CHECK(threads);
  int awake = 0;
  for (const struct dirent* thread; (thread = readdir(threads));) {
    if (thread->d_name[0] == '.') continue;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "/proc/self/task/%s/stat", thread->d_name);
    awake += scanLines(path, "%*d %*s S %ld") < 0;
  }
  closedir(threads);
  return awake;
}

/// The workers wait while this looks.
static Memory measure(void) {
  pthread_barrier_wait(&barrier);
  // A context's thread may not have been scheduled yet, and will touch its stack when it is.
  while (countThreadsAwake() > 1) usleep(1000);
  // smaps_rollup counts pages, where statm reads counters that the kernel lets lag.
  const long resident = scanLines("/proc/self/smaps_rollup", "Anonymous: %ld");
  CHECK(resident > 0);
  const Memory memory = {(long)(mallinfo2().uordblks + mallinfo2().hblkhd), resident};
  pthread_barrier_wait(&barrier);
  return memory;
}

static void runAndPause(salicon_context* context, int runs) {
  for (int run = 0; run < runs; ++run) CHECK(runAffine(affine, context, run % 7) == SALICON_OK);
  pthread_barrier_wait(&barrier);
  pthread_barrier_wait(&barrier);
}

static void* work(void* unused) {
  const salicon_options options = {.size = sizeof options, .threads = 2};
  salicon_context* context = NULL;
  CHECK(affine->context_create(model, &options, &context, NULL) == SALICON_OK);
  runAndPause(context, kWarmUpRuns);
  runAndPause(context, kWarmUpRuns);
  runAndPause(context, kRuns);
  affine->context_destroy(context);
  return unused;
}

int main(void) {
  // The kernel may otherwise round a stack or the heap up to a huge page, at a time of its own.
  CHECK(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) == 0);
  affine = interfaceOf(dlopen("./libaffine.so", RTLD_NOW));
  const salicon_options options = TEST_OPTIONS;
  CHECK(affine->model_create(&options, &model, NULL) == SALICON_OK);
  pthread_barrier_init(&barrier, NULL, kThreads + 1);
  pthread_t threads[kThreads];
  for (int index = 0; index < kThreads; ++index) {
    CHECK(pthread_create(&threads[index], NULL, work, NULL) == 0);
  }
  // The first measurement allocates for itself.
  measure();
  const Memory before = measure();
  const Memory after = measure();
  for (int index = 0; index < kThreads; ++index) pthread_join(threads[index], NULL);
  affine->model_destroy(model);

  const long heap = after.heapBytes - before.heapBytes;
  const long resident = after.residentKiB - before.residentKiB;
  // A driver allocates as it works, and what it has freed is not all returned.
  const int hasDriver = strcmp(affine->info()->target, "cuda") == 0;
  if (hasDriver ? heap < kThreads * kRuns : heap == 0 && resident <= 0) return 0;
  fprintf(stderr, "the heap grew by %ld bytes, and the process by %ld KiB\n", heap, resident);
  return 1;
}
