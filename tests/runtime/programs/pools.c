// Contexts that each share their kernels among a pool of threads run at once, and agree.
#define _GNU_SOURCE
#include <pthread.h>

#include "affine_runs.h"

enum { kContexts = 4, kRuns = 200, kHeight = 64, kWidth = 256 };

static const salicon_interface* large;
static salicon_model* model;
static float values[kWidth][kWidth];
static float results[kContexts][kHeight][kWidth];

static void* work(void* result) {
  const salicon_options options = {.size = sizeof options, .threads = 3};
  salicon_context* context = NULL;
  CHECK(large->context_create(model, &options, &context, NULL) == SALICON_OK);
  const salicon_tensor inputs[] = {
      {values, sizeof values, SALICON_F32, SALICON_HOST, 2, {kHeight, kWidth}, {0}},
      {values, sizeof values, SALICON_F32, SALICON_HOST, 2, {kWidth, kWidth}, {0}}};
  salicon_tensor output = {.data = result, .capacity = sizeof results[0]};
  for (int run = 0; run < kRuns; ++run) {
    CHECK(large->run(context, 0, inputs, 2, &output, 1) == SALICON_OK);
  }
  large->context_destroy(context);
  return NULL;
}

int main(void) {
  for (int index = 0; index < kWidth * kWidth; ++index) {
    values[index / kWidth][index % kWidth] = (float)(index % 13) / 32;
  }
  large = interfaceOf(dlopen("./liblarge.so", RTLD_NOW));
  CHECK(large->model_create(NULL, &model, NULL) == SALICON_OK);
  pthread_t threads[kContexts];
  for (int index = 0; index < kContexts; ++index) {
    CHECK(pthread_create(&threads[index], NULL, work, results[index]) == 0);
  }
  for (int index = 0; index < kContexts; ++index) {
    pthread_join(threads[index], NULL);
    CHECK(results[index][0][0] > 0 && memcmp(results[index], results[0], sizeof results[0]) == 0);
  }
  large->model_destroy(model);
  return 0;
}
