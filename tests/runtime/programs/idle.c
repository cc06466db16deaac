// A CPU context starts a thread for each processor that it may use, and they sleep between runs.
#define _GNU_SOURCE
#include <sched.h>
#include <time.h>
#include <unistd.h>

#include "affine_runs.h"

static double secondsOfWork(void) {
  struct timespec now;
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

int main(void) {
  const salicon_interface* affine = interfaceOf(dlopen("./libaffine.so", RTLD_NOW));
  salicon_model* model = NULL;
  salicon_context* context = NULL;
  CHECK(affine->model_create(NULL, &model, NULL) == SALICON_OK);

  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
  CHECK(affine->context_create(model, NULL, &context, NULL) == SALICON_OK);
  CHECK(countEntries("/proc/self/task") == 1);
  affine->context_destroy(context);

  salicon_message why;
  salicon_options options = {.size = sizeof options, .threads = 1 << 30};
  CHECK(affine->context_create(model, &options, &context, &why) == SALICON_INVALID_ARGUMENT);
  CHECK(strstr(why.text, "the most is 4096"));

  options.threads = 4;
  CHECK(affine->context_create(model, &options, &context, NULL) == SALICON_OK);
  CHECK(countEntries("/proc/self/task") == 4);
  CHECK(runAffine(affine, context, 1) == SALICON_OK);
  // Three threads that spun would take at least a fair share of this time.
  const double before = secondsOfWork();
  usleep(300000);
  CHECK(secondsOfWork() - before < 0.02);
  affine->context_destroy(context);
  affine->model_destroy(model);
  return 0;
}
