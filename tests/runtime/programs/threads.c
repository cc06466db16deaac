// Contexts of one model run at once, each on its own data.
#include <pthread.h>

#include "affine.h"
#include "support.h"

enum { kThreads = 4, kRuns = 100 };

static salicon_model* model;

static void* work(void* argument) {
  const salicon_options options = {.size = sizeof options, .threads = 2};
  salicon_context* context = NULL;
  CHECK(affine_context_create(model, &options, &context, NULL) == SALICON_OK);
  for (int run = 0; run < kRuns; ++run) {
    const int batch = 1 + run % 8;
    const float value = (float)(*(const int*)argument * kRuns + run);
    float inputs[8][2] = {{0}};
    float outputs[8][3];
    inputs[batch - 1][0] = value;
    const salicon_tensor x = {inputs, sizeof inputs, SALICON_F32, SALICON_HOST, 2, {batch, 2}, {0}};
    salicon_tensor y = {.data = outputs, .capacity = sizeof outputs};
    CHECK(affine_run(context, 0, &x, 1, &y, 1) == SALICON_OK);
    CHECK(outputs[batch - 1][2] == 3 * value);
  }
  affine_context_destroy(context);
  return NULL;
}

int main(void) {
  const salicon_options options = TEST_OPTIONS;
  CHECK(affine_model_create(&options, &model, NULL) == SALICON_OK);
  pthread_t threads[kThreads];
  int numbers[kThreads];
  for (int index = 0; index < kThreads; ++index) {
    numbers[index] = index;
    CHECK(pthread_create(&threads[index], NULL, work, &numbers[index]) == 0);
  }
  for (int index = 0; index < kThreads; ++index) pthread_join(threads[index], NULL);
  affine_model_destroy(model);
  return 0;
}
