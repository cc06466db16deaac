// Each way that a tensor can be wrong gets its own status and message, and spoils no later run.
#include <string.h>

#include "affine.h"
#include "support.h"

static salicon_context* context;
static float inputs[9 * 2];
static float outputs[9 * 3];
static salicon_tensor x;
static salicon_tensor y;

static void reset(int64_t batch) {
  x = (salicon_tensor){inputs, sizeof inputs, SALICON_F32, SALICON_HOST, 2, {batch, 2}, {0}};
  y = (salicon_tensor){.data = outputs, .capacity = sizeof outputs};
}

static int failsWith(salicon_status status, const char* message) {
  return affine_run(context, 0, &x, 1, &y, 1) == status &&
         strstr(affine_last_error(context), message);
}

#define CHECK_REFUSED(change, status, message) \
  reset(2);                                    \
  change;                                      \
  CHECK(failsWith(status, message))

static void checkRefusals(void) {
  CHECK_REFUSED(x.type = SALICON_F64, SALICON_INVALID_ARGUMENT,
                "has type f64, and must have type f32");
  CHECK_REFUSED(x.type = -7, SALICON_INVALID_ARGUMENT, "has type unknown");
  CHECK_REFUSED(y.type = SALICON_I32, SALICON_INVALID_ARGUMENT, "output 'y' has type i32");
  CHECK_REFUSED(x.shape[0] = 9, SALICON_INVALID_SHAPE, "[9, 2], and must have shape [N=0..8, 2]");
  CHECK_REFUSED(x.shape[0] = -1, SALICON_INVALID_SHAPE, "[-1, 2]");
  CHECK_REFUSED(x.shape[1] = 3, SALICON_INVALID_SHAPE, "[2, 3]");
  CHECK_REFUSED(x.rank = 1000, SALICON_INVALID_SHAPE, "input 'x'");
  CHECK_REFUSED(x.data = NULL, SALICON_INVALID_ARGUMENT, "is null");
  CHECK_REFUSED(x.data = (char*)inputs + 1, SALICON_INVALID_ARGUMENT, "not aligned to 4 bytes");
  CHECK_REFUSED(x.location = 5, SALICON_INVALID_ARGUMENT, "must be in host");
  CHECK_REFUSED(x.reserved[3] = 1, SALICON_INVALID_ARGUMENT, "reserved");
  CHECK_REFUSED(y.data = inputs + 3, SALICON_INVALID_ARGUMENT, "output 'y' overlaps input 'x'");
  CHECK_REFUSED(x.capacity = 15, SALICON_BUFFER_TOO_SMALL, "needs 16");
  CHECK_REFUSED(y.capacity = 23, SALICON_BUFFER_TOO_SMALL, "needs 24");
  CHECK(y.rank == 2 && y.shape[0] == 2 && y.shape[1] == 3);

  reset(2);
  CHECK(affine_run(context, 1, &x, 1, &y, 1) == SALICON_INVALID_ARGUMENT);
  CHECK(affine_run(context, 0, &x, 2, &y, 1) == SALICON_INVALID_ARGUMENT);
  CHECK(affine_run(context, 0, NULL, 1, &y, 1) == SALICON_INVALID_ARGUMENT);
  CHECK(affine_run(NULL, 0, &x, 1, &y, 1) == SALICON_INVALID_ARGUMENT);
}

static void checkEveryBatch(void) {
  for (int index = 0; index < 9 * 2; ++index) inputs[index] = 1;
  for (int64_t batch = 0; batch <= 8; ++batch) {
    reset(batch);
    CHECK(affine_run(context, 0, &x, 1, &y, 1) == SALICON_OK);
    CHECK(y.type == SALICON_F32 && y.shape[0] == batch);
    CHECK(batch == 0 || outputs[batch * 3 - 1] == 9);
    CHECK(outputs[batch * 3] == 0);
  }
}

int main(void) {
  const salicon_options options = TEST_OPTIONS;
  salicon_model* model = NULL;
  CHECK(affine_model_create(&options, &model, NULL) == SALICON_OK);
  CHECK(affine_context_create(model, &options, &context, NULL) == SALICON_OK);
  checkRefusals();
  checkEveryBatch();
  affine_context_destroy(context);
  affine_model_destroy(model);
  return 0;
}
