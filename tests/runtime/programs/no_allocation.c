// Counts the allocations of every library in the process, by standing in front of glibc's.
#include <stdatomic.h>

#include "affine.h"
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
  return 0;
}
