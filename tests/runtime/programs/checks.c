// An index out of range is reported by the wait that follows it, and by no later one.
#include <string.h>

#include "pick.h"
#include "support.h"

int main(void) {
  const salicon_options options = TEST_OPTIONS;
  salicon_model* model = NULL;
  salicon_context* context = NULL;
  CHECK(pick_model_create(&options, &model, NULL) == SALICON_OK);
  CHECK(pick_context_create(model, &options, &context, NULL) == SALICON_OK);

  int64_t good[2] = {1, -1};
  int64_t bad[2] = {1, 3};
  float picked[2];
  CHECK(pick_infer(context, bad, picked) == SALICON_CHECK_FAILED);
  CHECK(strstr(pick_last_error(context), "Gather"));
  CHECK(pick_infer(context, good, picked) == SALICON_OK);
  CHECK(picked[0] == 20 && picked[1] == 30);

  salicon_tensor input = {bad, sizeof bad, SALICON_I64, SALICON_HOST, 1, {2}, {0}};
  salicon_tensor output = {.data = picked, .capacity = sizeof picked};
  CHECK(pick_enqueue(context, 0, &input, 1, &output, 1, NULL) == SALICON_OK);
  input.data = good;
  CHECK(pick_enqueue(context, 0, &input, 1, &output, 1, NULL) == SALICON_OK);
  CHECK(pick_wait(context) == SALICON_CHECK_FAILED);
  CHECK(pick_wait(context) == SALICON_OK);

  pick_context_destroy(context);
  pick_model_destroy(model);
  return 0;
}
