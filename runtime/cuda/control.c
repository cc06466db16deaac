#include "runtime/cuda/control.h"

// clang-format off
#define SET_CONDITION(handle, value)                              \
  "  {\n"                                                         \
  "    .param .b64 condition;\n"                                  \
  "    .param .b32 setting;\n"                                    \
  "    ld.param.u64 %word, [" handle "];\n"                       \
  "    st.param.b64 [condition], %word;\n"                        \
  "    st.param.b32 [setting], " value ";\n"                      \
  "    call.uni cudaGraphSetConditional, (condition, setting);\n" \
  "  }\n"
#define SET_ARM(arm)                                              \
  "  ld.param.u64 %word, [mask" arm "];\n"                        \
  "  cvt.u32.u64 %mask, %word;\n"                                 \
  "  setp.eq.u32 %test, %mask, 0;\n"                              \
  "  @%test bra.uni after" arm ";\n"                              \
  "  bfe.u32 %taken, %mask, %bit, 1;\n"                           \
  SET_CONDITION("handle" arm, "%taken")                           \
  "after" arm ":\n"

// The driver supplies cudaGraphSetConditional, and one that is too old would refuse a module that
// names it. So these are apart from the plan's kernels.
static const char kControlPtx[] =
    ".version 6.3\n"
    ".target sm_75\n"
    ".address_size 64\n"
    ".extern .func cudaGraphSetConditional(.param .b64 handle, .param .b32 value);\n"

    // Bit 0 of an arm's mask says whether it is taken if the value is 0, and bit 1 if it is not.
    // An arm that is never taken keeps its condition's default.
    ".visible .entry choose_arm(.param .u64 value, .param .u64 handle0, .param .u64 mask0,\n"
    "                           .param .u64 handle1, .param .u64 mask1) {\n"
    "  .reg .pred %test;\n"
    "  .reg .b32 %bit, %mask, %taken;\n"
    "  .reg .b64 %word;\n"
    "  ld.param.u64 %word, [value];\n"
    "  ld.u64 %word, [%word];\n"
    "  setp.ne.u64 %test, %word, 0;\n"
    "  selp.u32 %bit, 1, 0, %test;\n"
    SET_ARM("0")
    SET_ARM("1")
    "  ret;\n"
    "}\n"

    // Counts the next iteration, and lets it run if it is within the trip count, the loop's
    // condition holds and no check has failed. Either of the last two pointers may be null.
    ".visible .entry test_loop(.param .u64 handle, .param .u64 counter, .param .u64 repeats,\n"
    "                          .param .u64 trips, .param .u64 holds, .param .u64 status) {\n"
    "  .reg .pred %test, %runs;\n"
    "  .reg .b32 %flag;\n"
    "  .reg .b64 %word, %counter, %index;\n"
    "  ld.param.u64 %counter, [counter];\n"
    "  ld.param.u64 %word, [repeats];\n"
    "  setp.ne.u64 %test, %word, 0;\n"
    "  mov.u64 %index, 0;\n"
    "  @%test ld.u64 %index, [%counter];\n"
    "  add.s64 %index, %index, %word;\n"
    "  st.u64 [%counter], %index;\n"
    "  ld.param.u64 %word, [trips];\n"
    "  setp.lt.s64 %runs, %index, %word;\n"
    "  ld.param.u64 %word, [holds];\n"
    "  setp.ne.u64 %test, %word, 0;\n"
    "  mov.u32 %flag, 1;\n"
    "  @%test ld.u8 %flag, [%word];\n"
    "  setp.ne.and.u32 %runs, %flag, 0, %runs;\n"
    "  ld.param.u64 %word, [status];\n"
    "  setp.ne.u64 %test, %word, 0;\n"
    "  mov.u32 %flag, 0;\n"
    "  @%test ld.u32 %flag, [%word];\n"
    "  setp.eq.and.u32 %runs, %flag, 0, %runs;\n"
    "  selp.u32 %flag, 1, 0, %runs;\n"
    SET_CONDITION("handle", "%flag")
    "  ret;\n"
    "}\n";
// clang-format on

void loadControlKernels(Device* device) {
  const Driver* driver = &device->driver;
  CUmodule module = NULL;
  if (!hasConditionalNodes(driver) ||
      driver->cuModuleLoadData(&module, kControlPtx) != CUDA_SUCCESS) {
    return;
  }
  if (driver->cuModuleGetFunction(&device->chooseArm, module, "choose_arm") == CUDA_SUCCESS &&
      driver->cuModuleGetFunction(&device->testLoop, module, "test_loop") == CUDA_SUCCESS) {
    device->control = module;
  } else {
    driver->cuModuleUnload(module);
  }
}

ControlArguments controlArguments(const Decision* decision, const Conditions* conditions) {
  const uint64_t* handles = conditions->handles;
  const uint64_t value = toDevicePointer(decision->value);
  if (decision->kind == kChoosesArm) {
    return (ControlArguments){{value, handles[0], conditions->exists[0] ? decision->masks[0] : 0,
                               handles[1], conditions->exists[1] ? decision->masks[1] : 0}};
  }
  return (ControlArguments){{handles[0], toDevicePointer(decision->counter),
                             decision->kind == kRepeatsLoop, (uint64_t)decision->tripCount, value,
                             toDevicePointer(decision->status)}};
}

CUDA_KERNEL_NODE_PARAMS describeDecision(const Device* device, DecisionKind kind,
                                         ControlArguments* arguments,
                                         void* parameters[kControlWords]) {
  for (size_t index = 0; index < kControlWords; ++index) {
    parameters[index] = &arguments->words[index];
  }
  return (CUDA_KERNEL_NODE_PARAMS){
      .func = kind == kChoosesArm ? device->chooseArm : device->testLoop,
      .gridDimX = 1,
      .gridDimY = 1,
      .gridDimZ = 1,
      .blockDimX = 1,
      .blockDimY = 1,
      .blockDimZ = 1,
      .kernelParams = parameters};
}
