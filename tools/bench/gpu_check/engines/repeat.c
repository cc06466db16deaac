// The loop that is timed, so that Python is not.
#include "runtime/salicon.h"

salicon_status repeat(const salicon_interface* library, salicon_context* context,
                      const salicon_tensor* inputs, size_t inputCount, salicon_tensor* outputs,
                      size_t outputCount, void* stream, int runs) {
  salicon_status status = SALICON_OK;
  for (int run = 0; run < runs && status == SALICON_OK; ++run) {
    status = library->enqueue(context, 0, inputs, inputCount, outputs, outputCount, stream);
  }
  return status;
}
