#pragma once

#include "runtime/salicon.h"

// The plan as it ships. backend/link writes these tables as C, and the runtime walks them.

/// Arithmetic wraps. Division rounds down, and gives 0 unless the divisor is positive.
typedef enum SaliconOperation {
  kSaliconDimension,  ///< Bound from the inputs' shapes before the program runs.
  kSaliconConstant,
  kSaliconAdd,
  kSaliconMultiply,
  kSaliconFloorDiv,
  kSaliconMod,
  kSaliconMin,
  kSaliconMax,
  kSaliconNonNegative,
} SaliconOperation;

/// The position of an instruction in its program, and so of the integer that it computes.
typedef uint32_t SaliconSlot;

typedef struct SaliconInstruction {
  SaliconOperation operation;
  SaliconSlot lhs;
  SaliconSlot rhs;
  int64_t constant;
} SaliconInstruction;

/// What the runtime knows about an input or an output beyond its salicon_tensor_info.
typedef struct SaliconPort {
  const SaliconSlot* extents;
  SaliconSlot bytes;
  uint32_t elementBytes;
} SaliconPort;

typedef struct SaliconRequirement {
  SaliconSlot condition;
  const char* message;
} SaliconRequirement;

typedef enum SaliconRegion { kSaliconPort, kSaliconWeights, kSaliconArena } SaliconRegion;

typedef struct SaliconArgument {
  SaliconRegion region;
  /// Bytes into the weights or the arena, or the index of a port.
  uint64_t offset;
} SaliconArgument;

typedef void SaliconCpuKernel(void* const* arguments, const int64_t* dimensions, int64_t first,
                              int64_t end);

typedef struct SaliconKernel {
  const char* symbol;
  /// Null for CUDA, where the symbol is looked up in the fatbin.
  SaliconCpuKernel* function;
} SaliconKernel;

typedef struct SaliconStep {
  uint32_t kernel;
  SaliconSlot tasks;
  uint32_t threads;
  uint32_t argumentCount;
  const SaliconArgument* arguments;
} SaliconStep;

typedef struct SaliconEntry {
  /// The inputs, then the outputs.
  const SaliconPort* ports;
  /// Starts with the dimensions, in the order that kernels take them.
  const SaliconInstruction* program;
  size_t programLength;
  size_t dimensionCount;
  const SaliconRequirement* requirements;
  size_t requirementCount;
  const SaliconStep* steps;
  size_t stepCount;
} SaliconEntry;

typedef struct SaliconPlan {
  salicon_info info;
  /// One for each of info.entries.
  const SaliconEntry* entries;
  const SaliconKernel* kernels;
  size_t kernelCount;
  const unsigned char* weights;

  /// A check that fails writes its position here, plus 1, to the status word in the arena.
  const char* const* checkMessages;
  size_t checkCount;
  uint64_t statusWordOffset;

  /// The most that any entry or step has. They size a context's scratch arrays.
  size_t maxPorts;
  size_t maxProgramLength;
  size_t maxArguments;

  /// CPU: the x86-64 microarchitecture level that the kernels need, or 0.
  int x86Level;

  /// CUDA: the kernels, the ascending compute capabilities that they have machine code for, and
  /// the version of the toolkit that built them, as 13000 for 13.0.
  const unsigned char* fatbin;
  const int* archs;
  size_t archCount;
  int cudaVersion;
} SaliconPlan;

/// Each library's own, since every symbol of the runtime is hidden.
extern const SaliconPlan kSaliconPlan __attribute__((visibility("hidden")));
