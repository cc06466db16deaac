#include "runtime/core/functions.h"

const salicon_interface* saliconInterface(void) {
  static const salicon_interface kInterface = {
      .size = sizeof(salicon_interface),
      .version = SALICON_INTERFACE_VERSION,
      .info = saliconInfo,
      .supported = saliconSupported,
      .model_create = saliconModelCreate,
      .context_create = saliconContextCreate,
      .model_destroy = saliconModelDestroy,
      .context_destroy = saliconContextDestroy,
      .output_shapes = saliconOutputShapes,
      .run = saliconRun,
      .enqueue = saliconEnqueue,
      .wait = saliconWait,
      .last_error = saliconLastError,
      .reset = saliconReset,
      .observe = saliconObserve,
      .choices = saliconChoices,
      .set_learning_rate = saliconSetLearningRate,
      .read_variable = saliconReadVariable,
      .write_variable = saliconWriteVariable,
      .save = saliconSave,
      .load = saliconLoad,
      .truncate = saliconTruncate,
      .reset_slot = saliconResetSlot,
      .copy_slot = saliconCopySlot,
      .save_slot = saliconSaveSlot,
      .load_slot = saliconLoadSlot,
      .slot_length = saliconSlotLength,
      .model_info = saliconModelInfo,
      .move_context = saliconMoveContext,
      .gradients = saliconGradients,
  };
  return &kInterface;
}

const salicon_interface* saliconGetInterface(uint32_t version) {
  return version <= SALICON_INTERFACE_VERSION ? saliconInterface() : NULL;
}
