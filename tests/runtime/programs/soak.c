// 100,000 runs from eight threads give the same bits, and the process grows by nothing.
#define _GNU_SOURCE
#include <malloc.h>
#include <pthread.h>

#include "affine_runs.h"

enum { kThreads = 8, kWarmUpRuns = 100, kRuns = 100000 / kThreads };

static const salicon_interface* affine;
static salicon_model* model;
static pthread_barrier_t barrier;

typedef struct Memory {
  long heapBytes;
  long residentPages;
} Memory;

/// The workers wait while this looks.
static Memory measure(void) {
  pthread_barrier_wait(&barrier);
  Memory memory;
  long filePages = 0;
  FILE* file = fopen("/proc/self/statm", "r");
  CHECK(fscanf(file, "%*s %ld %ld", &memory.residentPages, &filePages) == 2);
  fclose(file);
  memory.residentPages -= filePages;
  memory.heapBytes = (long)(mallinfo2().uordblks + mallinfo2().hblkhd);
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
  const long pages = after.residentPages - before.residentPages;
  printf("the heap grew by %ld bytes, and the process by %ld pages\n", heap, pages);
  // A driver allocates as it works, and what it has freed is not all returned.
  const int hasDriver = strcmp(affine->info()->target, "cuda") == 0;
  CHECK(hasDriver ? heap < kThreads * kRuns : heap == 0 && pages <= 0);
  return 0;
}
