// Runs the library that it is linked with, whose shapes are fixed. The inputs' bytes come from
// standard input, and the outputs' go to standard output.
#include <stdio.h>
#include <stdlib.h>

#include "runtime/salicon.h"

enum { kFailed = 1, kUnsupported = 3 };

const salicon_interface* salicon_get_interface(uint32_t version);  // NOLINT: the library's name.

static salicon_tensor* allocate(const salicon_tensor_info* infos, size_t count) {
  salicon_tensor* tensors = calloc(count + 1, sizeof *tensors);
  for (size_t i = 0; i < count; ++i) {
    tensors[i] = (salicon_tensor){.data = malloc(infos[i].max_bytes),
                                  .capacity = infos[i].max_bytes,
                                  .type = infos[i].type,
                                  .rank = infos[i].rank};
    for (int axis = 0; axis < infos[i].rank; ++axis)
      tensors[i].shape[axis] = infos[i].shape[axis].max;
  }
  return tensors;
}

int main(void) {
  const salicon_interface* library = salicon_get_interface(SALICON_INTERFACE_VERSION);
  salicon_model* model = NULL;
  salicon_context* context = NULL;
  salicon_message why;
  salicon_status status = library->model_create(NULL, &model, &why);
  if (status == SALICON_OK) status = library->context_create(model, NULL, &context, &why);
  if (status != SALICON_OK) {
    fputs(why.text, stderr);
    return status == SALICON_UNSUPPORTED ? kUnsupported : kFailed;
  }
  const salicon_entry_info* entry = library->info()->entries;
  static salicon_tensor* inputs;
  static salicon_tensor* outputs;
  inputs = allocate(entry->inputs, entry->input_count);
  outputs = allocate(entry->outputs, entry->output_count);
  for (size_t i = 0; i < entry->input_count; ++i) {
    if (fread(inputs[i].data, 1, inputs[i].capacity, stdin) != inputs[i].capacity) return kFailed;
  }
  if (library->run(context, 0, inputs, entry->input_count, outputs, entry->output_count) !=
      SALICON_OK) {
    fputs(library->last_error(context), stderr);
    return kFailed;
  }
  for (size_t i = 0; i < entry->output_count; ++i)
    fwrite(outputs[i].data, 1, outputs[i].capacity, stdout);
  return 0;
}
