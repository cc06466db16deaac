#include <string.h>

#include "affine.h"
#include "pick.h"
#include "support.h"

int main(void) {
  const salicon_options options = TEST_OPTIONS;
  salicon_model* affine = NULL;
  salicon_model* pick = NULL;
  salicon_context* affineContext = NULL;
  salicon_context* pickContext = NULL;
  CHECK(affine_model_create(&options, &affine, NULL) == SALICON_OK);
  CHECK(pick_model_create(&options, &pick, NULL) == SALICON_OK);
  CHECK(affine_context_create(affine, &options, &affineContext, NULL) == SALICON_OK);
  CHECK(pick_context_create(pick, &options, &pickContext, NULL) == SALICON_OK);
  CHECK(strcmp(affine_info()->name, "affine") == 0 && strcmp(pick_info()->name, "pick") == 0);

  const int64_t indices[2] = {2, 0};
  float picked[2];
  CHECK(pick_infer(pickContext, indices, picked) == SALICON_OK);
  CHECK(picked[0] == 30 && picked[1] == 10);

  float result[3];
  const salicon_tensor x = {
      .data = picked, .capacity = sizeof picked, .type = SALICON_F32, .rank = 2, .shape = {1, 2}};
  salicon_tensor y = {.data = result, .capacity = sizeof result};
  CHECK(affine_run(affineContext, 0, &x, 1, &y, 1) == SALICON_OK);
  CHECK(result[0] == 70 && result[1] == 110 && result[2] == 150);

  // Each library refuses the other's handles.
  salicon_context* mixed = NULL;
  CHECK(affine_run(pickContext, 0, &x, 1, &y, 1) == SALICON_INVALID_ARGUMENT);
  CHECK(affine_context_create(pick, NULL, &mixed, NULL) == SALICON_INVALID_ARGUMENT);

  affine_context_destroy(affineContext);
  pick_context_destroy(pickContext);
  affine_model_destroy(affine);
  pick_model_destroy(pick);
  return 0;
}
