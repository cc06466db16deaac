// Counts the allocations of every library in the process, by standing in front of glibc's.
#include <stdatomic.h>

#include "affine.h"
#include "count.h"
#include "support.h"

static atomic_int allocations;

#define COUNTED(function, parameters, arguments) \
  void* __libc_##function parameters;            \
  void* function parameters {                    \
    ++allocations;                               \
    return __libc_##function arguments;          \
  }

COUNTED(malloc, (size_t bytes), (bytes))
COUNTED(calloc, (size_t count, size_t bytes), (count, bytes))
COUNTED(realloc, (void* memory, size_t bytes), (memory, bytes))

static void checkComputedExtents(void) {
  salicon_model* model = NULL;
  salicon_context* context = NULL;
  CHECK(count_model_create(NULL, &model, NULL) == SALICON_OK);
  CHECK(count_context_create(model, NULL, &context, NULL) == SALICON_OK);

  allocations = 0;
  int64_t count = 8;
  float scale = 1;
  float steps[8];
  float twice[16];
  const salicon_tensor inputs[] = {{&count, sizeof count, SALICON_I64, SALICON_HOST, 0, {0}, {0}},
                                   {&scale, sizeof scale, SALICON_F32, SALICON_HOST, 1, {1}, {0}}};
  salicon_tensor outputs[] = {{.data = steps, .capacity = sizeof steps},
                              {.data = twice, .capacity = sizeof twice}};
  CHECK(count_run(context, 0, inputs, 2, outputs, 2) == SALICON_OK);
  count = 9;
  CHECK(count_run(context, 0, inputs, 2, outputs, 2) == SALICON_BOUND_EXCEEDED);
  CHECK(count_reset(context) == SALICON_OK);
  CHECK(allocations == 0);

  count_context_destroy(context);
  count_model_destroy(model);
}

int main(void) {
  CHECK(affine_supported(NULL, NULL) == SALICON_OK);
  CHECK(allocations == 0);

  salicon_model* model = NULL;
  salicon_context* context = NULL;
  CHECK(affine_model_create(NULL, &model, NULL) == SALICON_OK);
  CHECK(affine_context_create(model, NULL, &context, NULL) == SALICON_OK);
  CHECK(allocations > 0);

  allocations = 0;
  float inputs[8][2] = {{0}};
  float outputs[8][3];
  salicon_tensor x = {inputs, sizeof inputs, SALICON_F32, SALICON_HOST, 2, {8, 2}, {0}};
  salicon_tensor y = {.data = outputs, .capacity = sizeof outputs};
  CHECK(affine_run(context, 0, &x, 1, &y, 1) == SALICON_OK);
  x.shape[0] = 9;
  CHECK(affine_run(context, 0, &x, 1, &y, 1) == SALICON_INVALID_SHAPE);
  CHECK(allocations == 0);

  affine_context_destroy(context);
  affine_model_destroy(model);
  checkComputedExtents();
  return 0;
}
