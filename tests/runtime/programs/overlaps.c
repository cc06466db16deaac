// A call that overlaps another, on one context or on one model's variables, gets a status. An
// observer holds the first call open while a second thread makes the others.
#include <pthread.h>
#include <stdbool.h>
#include <string.h>

#include "step.h"
#include "support.h"

enum { kStep, kEval };

static salicon_context* first;
static salicon_context* second;
static float x = 1;
static float y;

static void* intrude(void* isStepping) {
  float value = 0;
  CHECK(step_run_eval(first, &x, &value) == SALICON_BUSY);
  CHECK(strstr(step_last_error(first), "a context for each thread"));
  CHECK(step_reset(first) == SALICON_BUSY && step_wait(first) == SALICON_BUSY);

  CHECK(step_run_main(second, &x, &value) == SALICON_BUSY);
  CHECK(strstr(step_last_error(second), "the model's variables"));
  CHECK(step_write_variable(second, "w", &value, sizeof value) == SALICON_BUSY);
  CHECK(step_load(second, "unread", 0) == SALICON_BUSY);
  const salicon_status ofReaders = *(const bool*)isStepping ? SALICON_BUSY : SALICON_OK;
  CHECK(step_run_eval(second, &x, &value) == ofReaders);
  CHECK(step_read_variable(second, "w", &value, sizeof value) == ofReaders);
  CHECK(step_save(second, "overlaps.safetensors") == ofReaders);
  return NULL;
}

static void observe(void* isStepping, const salicon_launch* launch) {
  (void)launch;
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, intrude, isStepping) == 0);
  pthread_join(thread, NULL);
}

static salicon_status enqueue(salicon_context* context, size_t entry) {
  static salicon_tensor outputs[] = {{.data = &y, .capacity = sizeof y},
                                     {.data = &y, .capacity = sizeof y}};
  const salicon_tensor input = {&x, sizeof x, SALICON_F32, SALICON_HOST, 2, {1, 1}, {0}};
  return step_enqueue(context, entry, &input, 1, &outputs[entry], 1, NULL);
}

/// On a GPU a step lasts until its wait, but a run on the same stream comes after it.
static void checkEnqueued(void) {
  const bool isAsynchronous = strcmp(step_info()->target, "cuda") == 0;
  float value = 0;
  CHECK(enqueue(first, kStep) == SALICON_OK);
  CHECK(step_run_eval(second, &x, &value) == (isAsynchronous ? SALICON_BUSY : SALICON_OK));
  CHECK(enqueue(second, kEval) == SALICON_OK);
  CHECK(step_wait(first) == SALICON_OK && step_wait(second) == SALICON_OK && y == 3);
  CHECK(enqueue(first, kStep) == SALICON_OK);
  step_context_destroy(first);
  CHECK(step_run_eval(second, &x, &value) == SALICON_OK && value == 2);
}

int main(void) {
  const salicon_options options = TEST_OPTIONS;
  salicon_model* model = NULL;
  CHECK(step_model_create(&options, &model, NULL) == SALICON_OK);
  CHECK(step_context_create(model, &options, &first, NULL) == SALICON_OK);
  CHECK(step_context_create(model, &options, &second, NULL) == SALICON_OK);

  bool isStepping = true;
  CHECK(step_observe(first, observe, &isStepping) == SALICON_OK);
  CHECK(step_run_main(first, &x, &y) == SALICON_OK && y == 5);
  isStepping = false;
  CHECK(step_run_eval(first, &x, &y) == SALICON_OK && y == 4);
  CHECK(step_observe(first, NULL, NULL) == SALICON_OK);

  checkEnqueued();
  step_context_destroy(second);
  step_model_destroy(model);
  return 0;
}
