// Threads run without a pause while the weights are replaced again and again.
#include <pthread.h>
#include <stdatomic.h>

#include "affine.h"
#include "cache.h"
#include "support.h"

enum { kThreads = 8, kSwaps = 100 };

/// An even generation has the weights that were compiled, and an odd one has them doubled.
static salicon_model* models[kSwaps + 1];
static atomic_int newest;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t allHaveRun = PTHREAD_COND_INITIALIZER;
static int runners[kSwaps + 1];

static void run(salicon_context* context, int generation) {
  float inputs[8][2];
  float outputs[8][3];
  for (int row = 0; row < 8; ++row) inputs[row][0] = inputs[row][1] = (float)row;
  const salicon_tensor x = {inputs, sizeof inputs, SALICON_F32, SALICON_HOST, 2, {8, 2}, {0}};
  salicon_tensor y = {.data = outputs, .capacity = sizeof outputs};
  CHECK(affine_run(context, 0, &x, 1, &y, 1) == SALICON_OK);
  for (int i = 0; i < 8 * 3; ++i) {
    const int expected = i / 3 * (5 + 2 * (i % 3)) * (1 + generation % 2);
    CHECK(outputs[i / 3][i % 3] == (float)expected);
  }
}

static void* work(void* unused) {
  const salicon_options options = {.size = sizeof options, .threads = 1};
  salicon_context* context = NULL;
  CHECK(affine_context_create(models[0], &options, &context, NULL) == SALICON_OK);
  for (int own = -1; own < kSwaps;) {
    const int generation = atomic_load(&newest);
    CHECK(affine_move_context(context, models[generation]) == SALICON_OK);
    run(context, generation);
    if (generation == own) continue;
    own = generation;
    pthread_mutex_lock(&lock);
    if (++runners[own] == kThreads) pthread_cond_signal(&allHaveRun);
    pthread_mutex_unlock(&lock);
  }
  affine_context_destroy(context);
  return unused;
}

static void refusesOtherModels(void) {
  const salicon_options options = TEST_OPTIONS;
  salicon_model* foreign = NULL;
  salicon_context* context = NULL;
  CHECK(cache_model_create(&options, &foreign, NULL) == SALICON_OK);
  CHECK(affine_context_create(models[0], NULL, &context, NULL) == SALICON_OK);
  CHECK(affine_move_context(context, foreign) == SALICON_INVALID_ARGUMENT);
  CHECK(affine_move_context(context, NULL) == SALICON_INVALID_ARGUMENT);
  CHECK(affine_model_info(foreign) == NULL && affine_model_info(models[0]) != NULL);
  run(context, 0);
  affine_context_destroy(context);
  cache_model_destroy(foreign);
}

int main(void) {
  salicon_options options = TEST_OPTIONS;
  CHECK(affine_model_create(&options, &models[0], NULL) == SALICON_OK);
  refusesOtherModels();
  pthread_t threads[kThreads];
  for (int i = 0; i < kThreads; ++i) CHECK(pthread_create(&threads[i], NULL, work, NULL) == 0);
  for (int generation = 0; generation <= kSwaps; ++generation) {
    pthread_mutex_lock(&lock);
    while (runners[generation] < kThreads) pthread_cond_wait(&allHaveRun, &lock);
    pthread_mutex_unlock(&lock);
    if (generation > 0) affine_model_destroy(models[generation - 1]);
    if (generation == kSwaps) break;
    options.weights_path = generation % 2 == 0 ? "doubled.weights" : NULL;
    CHECK(affine_model_create(&options, &models[generation + 1], NULL) == SALICON_OK);
    atomic_store(&newest, generation + 1);
  }
  for (int i = 0; i < kThreads; ++i) pthread_join(threads[i], NULL);
  affine_model_destroy(models[kSwaps]);
  return 0;
}
