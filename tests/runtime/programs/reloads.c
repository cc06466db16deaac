// A library can be opened and closed any number of times, and even with a context still alive.
#define _GNU_SOURCE
#include <unistd.h>

#include "affine_runs.h"

static const char* const kPath = "./libaffine.so";

static void openUseAndClose(int value, int destroys) {
  void* library = dlopen(kPath, RTLD_NOW);
  const salicon_interface* affine = interfaceOf(library);
  salicon_options options = TEST_OPTIONS;
  options.threads = 2;
  static salicon_model* model;
  static salicon_context* context;
  CHECK(affine->model_create(&options, &model, NULL) == SALICON_OK);
  CHECK(affine->context_create(model, &options, &context, NULL) == SALICON_OK);
  CHECK(runAffine(affine, context, value) == SALICON_OK);
  const int hasWorkers = strcmp(affine->info()->target, "cpu") == 0;
  if (destroys) {
    affine->context_destroy(context);
    affine->model_destroy(model);
  }
  CHECK(dlclose(library) == 0);
  CHECK((dlopen(kPath, RTLD_NOW | RTLD_NOLOAD) != NULL) == (hasWorkers && !destroys));
}

int main(void) {
  openUseAndClose(0, 1);
  const int files = countEntries("/proc/self/fd");
  const int threads = countEntries("/proc/self/task");
  for (int round = 1; round <= 200; ++round) openUseAndClose(round, 1);
  CHECK(countEntries("/proc/self/fd") == files);
  // A thread that has been joined may stay listed for a moment.
  while (countEntries("/proc/self/task") > threads) usleep(1000);

  openUseAndClose(0, 0);
  usleep(10000);
  return 0;
}
