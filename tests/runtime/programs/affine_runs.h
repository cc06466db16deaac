#pragma once

#include <dlfcn.h>
#include <string.h>

#include "runtime/salicon.h"
#include "support.h"

// For programs that run libaffine.so through its table.

enum { kRows = 8 };

static inline const salicon_interface* interfaceOf(void* library) {
  CHECK(library);
  return ((salicon_get_interface_function)dlsym(library, SALICON_GET_INTERFACE))(
      SALICON_INTERFACE_VERSION);
}

/// Runs every row on (value, 1), and checks each bit of a successful run's results.
static inline salicon_status runAffine(const salicon_interface* affine, salicon_context* context,
                                       int value) {
  float inputs[kRows][2];
  float outputs[kRows][3];
  const float expected[3] = {(float)(value + 4), (float)(2 * value + 5), (float)(3 * value + 6)};
  for (int row = 0; row < kRows; ++row) memcpy(inputs[row], (float[]){(float)value, 1}, 8);
  const salicon_tensor x = {inputs, sizeof inputs, SALICON_F32, SALICON_HOST, 2, {kRows, 2}, {0}};
  salicon_tensor y = {.data = outputs, .capacity = sizeof outputs};
  const salicon_status status = affine->run(context, 0, &x, 1, &y, 1);
  for (int row = 0; status == SALICON_OK && row < kRows; ++row) {
    CHECK(memcmp(outputs[row], expected, sizeof expected) == 0);
  }
  return status;
}
