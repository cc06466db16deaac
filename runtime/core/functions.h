#pragma once

#include "runtime/salicon.h"

// The members of salicon_interface, which documents them. A library's generated code exports each
// under the model's prefix.

const salicon_info* saliconInfo(void);
salicon_status saliconSupported(const salicon_options* options, salicon_message* why);
salicon_status saliconModelCreate(const salicon_options* options, salicon_model** model,
                                  salicon_message* why);
salicon_status saliconContextCreate(salicon_model* model, const salicon_options* options,
                                    salicon_context** context, salicon_message* why);
const salicon_info* saliconModelInfo(const salicon_model* model);
salicon_status saliconMoveContext(salicon_context* context, salicon_model* model);
void saliconModelDestroy(salicon_model* model);
void saliconContextDestroy(salicon_context* context);
salicon_status saliconOutputShapes(salicon_context* context, size_t entry,
                                   const salicon_tensor* inputs, size_t inputCount,
                                   salicon_tensor* outputs, size_t outputCount);
salicon_status saliconRun(salicon_context* context, size_t entry, const salicon_tensor* inputs,
                          size_t inputCount, salicon_tensor* outputs, size_t outputCount);
salicon_status saliconEnqueue(salicon_context* context, size_t entry, const salicon_tensor* inputs,
                              size_t inputCount, salicon_tensor* outputs, size_t outputCount,
                              void* stream);
salicon_status saliconWait(salicon_context* context);
const char* saliconLastError(const salicon_context* context);
const char* saliconChoices(const salicon_context* context);
salicon_status saliconReset(salicon_context* context);
salicon_status saliconTruncate(salicon_context* context, size_t slot, int64_t length);
salicon_status saliconResetSlot(salicon_context* context, size_t slot);
salicon_status saliconCopySlot(salicon_context* context, size_t from, size_t to);
salicon_status saliconSaveSlot(salicon_context* context, size_t slot, const char* path);
salicon_status saliconLoadSlot(salicon_context* context, size_t slot, const char* path);
salicon_status saliconSlotLength(salicon_context* context, size_t slot, int64_t* length);
salicon_status saliconObserve(salicon_context* context, salicon_observer* observer, void* user);
salicon_status saliconSetLearningRate(salicon_context* context, size_t entry, float rate);
salicon_status saliconGradients(salicon_context* context, size_t entry, float** data,
                                uint64_t* count);
salicon_status saliconReadVariable(salicon_context* context, const char* name, void* data,
                                   uint64_t bytes);
salicon_status saliconWriteVariable(salicon_context* context, const char* name, const void* data,
                                    uint64_t bytes);
salicon_status saliconSave(salicon_context* context, const char* path);
salicon_status saliconLoad(salicon_context* context, const char* path, uint32_t flags);

/// Runs an entry whose shapes are fixed, on host memory: a pointer for each input, then each
/// output.
salicon_status saliconInfer(salicon_context* context, size_t index, const void* const* data);

const salicon_interface* saliconInterface(void);
const salicon_interface* saliconGetInterface(uint32_t version);
