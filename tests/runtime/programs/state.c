// State across runs that share a wait, and outputs whose shapes depend on data.
#include <string.h>

#include "cache.h"
#include "count.h"
#include "support.h"

static float total;
static float calls;
static salicon_tensor results[2] = {{.data = &total, .capacity = sizeof total},
                                    {.data = &calls, .capacity = sizeof calls}};

static salicon_status enqueueTokens(salicon_context* context, const int64_t* tokens, int count) {
  const salicon_tensor input = {
      (void*)tokens, count * sizeof *tokens, SALICON_I64, SALICON_HOST, 2, {1, count}, {0}};
  return cache_enqueue(context, 0, &input, 1, results, 2, NULL);
}

static void checkState(const salicon_options* options) {
  static const int64_t kTens[] = {1, 1, 1, 1};
  static const int64_t kOutOfRange[] = {4};
  salicon_model* model = NULL;
  salicon_context* context = NULL;
  CHECK(cache_info()->state_bytes > 0);
  CHECK(cache_model_create(options, &model, NULL) == SALICON_OK);
  CHECK(cache_context_create(model, options, &context, NULL) == SALICON_OK);

  CHECK(enqueueTokens(context, kTens, 1) == SALICON_OK);
  CHECK(enqueueTokens(context, NULL, 0) == SALICON_OK);
  CHECK(enqueueTokens(context, kTens, 2) == SALICON_OK);
  CHECK(enqueueTokens(context, kTens, 4) == SALICON_BOUND_EXCEEDED);
  CHECK(cache_wait(context) == SALICON_OK && total == 30 && calls == 3);

  // Nothing tells which of the runs failed, so none of them counts.
  CHECK(enqueueTokens(context, kTens, 1) == SALICON_OK);
  CHECK(enqueueTokens(context, kOutOfRange, 1) == SALICON_OK);
  CHECK(cache_wait(context) == SALICON_CHECK_FAILED);
  CHECK(enqueueTokens(context, NULL, 0) == SALICON_OK);
  CHECK(cache_wait(context) == SALICON_OK && total == 30);

  CHECK(enqueueTokens(context, kTens, 1) == SALICON_OK);
  CHECK(cache_reset(context) == SALICON_OK);
  CHECK(enqueueTokens(context, kTens, 1) == SALICON_OK);
  CHECK(cache_wait(context) == SALICON_OK && total == 10 && calls == 1);

  CHECK(cache_reset(NULL) == SALICON_INVALID_ARGUMENT);
  cache_context_destroy(context);
  cache_model_destroy(model);
}

static void checkComputedShapes(const salicon_options* options) {
  salicon_model* model = NULL;
  salicon_context* context = NULL;
  CHECK(count_info()->entries[0].outputs[1].flags & SALICON_SHAPE_DEPENDS_ON_DATA);
  CHECK(count_model_create(options, &model, NULL) == SALICON_OK);
  CHECK(count_context_create(model, options, &context, NULL) == SALICON_OK);

  int64_t count = 3;
  float scale = 2;
  float steps[8];
  float twice[16] = {[6] = -1};
  const salicon_tensor inputs[] = {{&count, sizeof count, SALICON_I64, SALICON_HOST, 0, {0}, {0}},
                                   {&scale, sizeof scale, SALICON_F32, SALICON_HOST, 1, {1}, {0}}};
  salicon_tensor outputs[] = {{.data = steps, .capacity = sizeof steps},
                              {.data = twice, .capacity = sizeof twice - 1}};
  CHECK(count_run(context, 0, inputs, 2, outputs, 2) == SALICON_BUFFER_TOO_SMALL);
  CHECK(outputs[1].shape[1] == 8);

  outputs[1].capacity = sizeof twice;
  CHECK(count_enqueue(context, 0, inputs, 2, outputs, 2, NULL) == SALICON_OK);
  CHECK(count_wait(context) == SALICON_OK);
  CHECK(outputs[1].shape[0] == 2 && outputs[1].shape[1] == 3);
  CHECK(memcmp(twice, (const float[]){0, 2, 4, 0, 2, 4, -1}, 7 * sizeof(float)) == 0);

  count_context_destroy(context);
  count_model_destroy(model);
}

int main(void) {
  const salicon_options options = TEST_OPTIONS;
  checkState(&options);
  checkComputedShapes(&options);
  return 0;
}
