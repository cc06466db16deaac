// Fails each of the library's own requests to the host in turn (memory, mappings and threads), and
// then each to the simulator, for a library with state and for one that trains. Each failure is a
// status and a message, and leaves nothing behind.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cache.h"
#include "runtime/core/status.h"
#include "step.h"
#include "support.h"
#include "tools/gpusim/gpusim.h"

enum { kMostBlocks = 256 };

/// Only the main thread's requests are watched, and only those that come from the library.
static _Thread_local const void* watched;
static int requests;
static int doomed;
static void* blocks[kMostBlocks];
static int threads;
static long pages;

static bool isLibrarys(const void* caller) {
  Dl_info found;
  return watched && dladdr(caller, &found) && found.dli_fbase == watched;
}

#define CALLED_BY_LIBRARY isLibrarys(__builtin_return_address(0))

static bool fails(void) { return ++requests == doomed; }

static void** placeOf(const void* block) {
  for (int index = 0; index < kMostBlocks; ++index) {
    if (blocks[index] == block) return &blocks[index];
  }
  return NULL;
}

#define WATCHED(function, real, parameters, arguments)         \
  void* real parameters;                                       \
  void* function parameters {                                  \
    if (!CALLED_BY_LIBRARY) return real arguments;             \
    return fails() ? NULL : (*placeOf(NULL) = real arguments); \
  }

WATCHED(malloc, __libc_malloc, (size_t bytes), (bytes))
WATCHED(calloc, __libc_calloc, (size_t count, size_t bytes), (count, bytes))
WATCHED(aligned_alloc, __libc_memalign, (size_t alignment, size_t bytes), (alignment, bytes))

void __libc_free(void* block);

void free(void* block) {
  if (watched && block && placeOf(block)) *placeOf(block) = NULL;
  __libc_free(block);
}

static long pagesOf(size_t bytes) { return ((long)bytes + getpagesize() - 1) / getpagesize(); }

void* mmap(void* address, size_t bytes, int protection, int flags, int file, off_t offset) {
  if (CALLED_BY_LIBRARY) {
    if (fails()) return errno = ENOMEM, MAP_FAILED;
    pages += pagesOf(bytes);
  }
  return (void*)syscall(SYS_mmap, address, bytes, protection, flags, file, offset);
}

int munmap(void* address, size_t bytes) {
  if (CALLED_BY_LIBRARY) pages -= pagesOf(bytes);
  return (int)syscall(SYS_munmap, address, bytes);
}

#define REAL(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*body)(void*),
                   void* argument) {
  if (CALLED_BY_LIBRARY) {
    if (fails()) return EAGAIN;
    ++threads;
  }
  return REAL(pthread_create)(thread, attributes, body, argument);
}

int pthread_join(pthread_t thread, void** result) {
  if (CALLED_BY_LIBRARY) --threads;
  return REAL(pthread_join)(thread, result);
}

static void* simulator;

#define SIMULATOR(function) ((__typeof__(&(function)))dlsym(simulator, #function))

static long counter(const char* name) {
  return strtol(strchr(strstr(SIMULATOR(gpusim_counters_json)(), name), ':') + 1, NULL, 10);
}

/// A library, and what is done with a context of it.
typedef struct Subject {
  const salicon_interface* library;
  salicon_status (*work)(salicon_context* context);
} Subject;

static salicon_status decode(salicon_context* context) {
  int64_t tokens[] = {1, 2};
  float results[2];
  const salicon_tensor input = {tokens, sizeof tokens, SALICON_I64, SALICON_HOST, 2, {1, 2}, {0}};
  salicon_tensor outputs[] = {{.data = &results[0], .capacity = sizeof(float)},
                              {.data = &results[1], .capacity = sizeof(float)}};
  const int before = requests;
  const salicon_status status = cache_run(context, 0, &input, 1, outputs, 2);
  CHECK(requests == before && (status != SALICON_OK || results[0] == 110));
  return status;
}

enum { kStep, kEval };

/// Either entry's result for 1 is the weight that it started with.
static salicon_status runStep(salicon_context* context, size_t entry, float weight) {
  float one = 1;
  float result = 0;
  const salicon_tensor input = {&one, sizeof one, SALICON_F32, SALICON_HOST, 2, {1, 1}, {0}};
  salicon_tensor output = {.data = &result, .capacity = sizeof result};
  const int before = requests;
  const salicon_status status = step_run(context, entry, &input, 1, &output, 1);
  CHECK(requests == before && (status != SALICON_OK || result == weight));
  return status;
}

static salicon_status train(salicon_context* context) {
  float weight = 7;
  TRY(runStep(context, kStep, 5));
  const salicon_status saved = step_save(context, "saved/step");
  CHECK(countEntries("saved") == (saved == SALICON_OK));
  TRY(saved);
  TRY(step_set_learning_rate(context, kStep, 2));
  TRY(step_write_variable(context, "w", &weight, sizeof weight));
  TRY(runStep(context, kStep, 7));
  TRY(step_read_variable(context, "w", &weight, sizeof weight));
  CHECK(weight == 5);
  TRY(step_load(context, "saved/step", 0));
  return runStep(context, kEval, 4);
}

/// Up to the end of the last use's work. What fails as a model is destroyed cannot be reported.
static long driverCalls;

static salicon_status use(Subject subject, salicon_message* why) {
  const int files = countEntries("/proc/self/fd");
  salicon_options options = TEST_OPTIONS;
  options.threads = 3;
  salicon_model* model = NULL;
  salicon_context* context = NULL;
  salicon_status status = subject.library->model_create(&options, &model, why);
  if (status == SALICON_OK)
    status = subject.library->context_create(model, &options, &context, why);
  CHECK((status == SALICON_OK) == (context != NULL));
  if (context) {
    status = subject.work(context);
    snprintf(why->text, sizeof why->text, "%s", subject.library->last_error(context));
  }
  if (simulator) driverCalls = counter("driver_calls");
  subject.library->context_destroy(context);
  subject.library->model_destroy(model);
  unlink("saved/step");

  for (int index = 0; index < kMostBlocks; ++index) CHECK(blocks[index] == NULL);
  CHECK(threads == 0 && pages == 0);
  // A real driver keeps files of its own open.
  const bool hasDriver = !simulator && strcmp(subject.library->info()->target, "cuda") == 0;
  CHECK(hasDriver || countEntries("/proc/self/fd") == files);
  CHECK(!simulator || counter("live_bytes") + counter("live_handles") == 0);
  return status;
}

static void failEachRequest(Subject subject) {
  for (doomed = 1;; ++doomed) {
    requests = 0;
    salicon_message why = {""};
    const salicon_status status = use(subject, &why);
    if (requests < doomed) {
      CHECK(status == SALICON_OK && requests > 10);
      printf("%d requests to the host\n", requests);
      break;
    }
    CHECK(status == SALICON_OUT_OF_MEMORY);
    CHECK(strstr(why.text, "memory") || strstr(why.text, "no room") || strstr(why.text, "threads"));
  }
  doomed = 0;
}

static void failEachDriverCall(Subject subject) {
  enum { kUnknownError = 999 };
  salicon_message why;
  SIMULATOR(gpusim_reset_counters)();
  CHECK(use(subject, &why) == SALICON_OK && driverCalls > 40);
  printf("%ld calls of the driver\n", driverCalls);
  for (long spared = 0, calls = driverCalls; spared < calls; ++spared) {
    why.text[0] = '\0';
    SIMULATOR(gpusim_inject_failure)(NULL, (unsigned long long)spared, kUnknownError);
    const salicon_status status = use(subject, &why);
    // The call's work is done by the time that it puts back the thread's context and mode.
    const char* failed = SIMULATOR(gpusim_last_error)();
    const bool wasLate = strstr(failed, "PopCurrent") || strstr(failed, "CaptureMode");
    // A graph whose kernels overlap is built again without that.
    const char* arch = getenv("SALICON_SIM_ARCH");
    const bool wasRetried = arch && strcmp(arch, "sm_90") == 0 && strstr(failed, "cuGraph");
    if (status == SALICON_OK) CHECK(wasLate || wasRetried);
    CHECK((status == SALICON_OK) == (why.text[0] == '\0'));
  }
}

static void failEverything(Subject subject) {
  Dl_info found;
  CHECK(dladdr(subject.library, &found));
  watched = found.dli_fbase;
  failEachRequest(subject);
  if (simulator) failEachDriverCall(subject);
}

int main(void) {
  if (getenv("TEST_DRIVER")) simulator = dlopen(getenv("TEST_DRIVER"), RTLD_NOW);
  mkdir("saved", S_IRWXU);
  failEverything((Subject){cache_interface(), decode});
  failEverything((Subject){step_interface(), train});
  return 0;
}
