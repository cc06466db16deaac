#pragma once

#include <stdbool.h>

#include "runtime/salicon.h"

// A library's plans as they ship. backend/package writes these tables as C, and the runtime walks
// them.
//
// The simulator reads them in libraries of any age. So a new field goes in padding or at the end of
// the plan, and moves no other.

/// Arithmetic wraps. Division rounds down, and gives 0 unless the divisor is positive.
typedef enum SaliconOperation {
  kSaliconSymbol,  ///< Set from a shape, by a Read or by a LoopStep.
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

typedef struct SaliconSlots {
  const SaliconSlot* items;
  size_t count;
} SaliconSlots;

typedef struct SaliconSymbol {
  /// As `--dim` spells it.
  const char* name;
  int64_t min;
  int64_t max;
  /// The instructions to run again when a step changes it, in order.
  SaliconSlots dependents;
} SaliconSymbol;

typedef struct SaliconSize {
  const SaliconSlot* extents;
  SaliconSlot bytes;
  SaliconSlot rank;
} SaliconSize;

/// What the runtime knows about an input or an output beyond its salicon_tensor_info.
typedef struct SaliconPort {
  /// Known when a run starts. It is the size itself, unless that depends on data.
  SaliconSize capacity;
  SaliconSize size;
  uint32_t elementBytes;
} SaliconPort;

/// A dimension in the shape of some state, which a context remembers between runs.
typedef struct SaliconHeld {
  SaliconSlot symbol;
  /// What a run leaves it at.
  SaliconSlot next;
  bool dependsOnData;
  const char* state;
} SaliconHeld;

typedef struct SaliconStateAxis {
  int64_t capacity;
  /// The position of its extent among the held dimensions, or -1 if that is the capacity.
  int32_t held;
} SaliconStateAxis;

/// Row-major, and laid out for its capacities. Each slot's copy follows the one before.
typedef struct SaliconStateTensor {
  const char* name;
  int32_t type;
  uint32_t elementBytes;
  uint64_t offset;
  uint64_t bytesOfASlot;
  bool startsEmpty;
  const SaliconStateAxis* axes;
  size_t rank;
} SaliconStateTensor;

typedef struct SaliconShapeGuard {
  SaliconSlot condition;
  const char* message;
  /// Those that the condition mentions, whose values follow the message.
  SaliconSlots symbols;
} SaliconShapeGuard;

typedef enum SaliconRegion {
  kSaliconPort,
  kSaliconWeights,
  kSaliconArena,
  kSaliconState,
  kSaliconVariables,
} SaliconRegion;

/// What a step may do with a buffer.
typedef enum SaliconUse {
  kSaliconReads,
  kSaliconUpdates,  ///< It may write too.
  kSaliconCreates,  ///< The same, and what the buffer held before means nothing.
  kSaliconSignals,  ///< Any number of threads may write it at once: the status word.
} SaliconUse;

typedef struct SaliconArgument {
  SaliconRegion region;
  /// Bytes into the region, or the index of a port.
  uint64_t offset;
  /// What the plan allows, at the dimensions' upper bounds. The simulator holds kernels to it.
  uint64_t bytes;
  SaliconUse use;
} SaliconArgument;

typedef void SaliconCpuKernel(void* const* arguments, const int64_t* dimensions, int64_t first,
                              int64_t end, void* scratch);

typedef struct SaliconKernel {
  const char* symbol;
  /// Null for CUDA, where the symbol is looked up in a fatbin.
  SaliconCpuKernel* function;
  /// CUDA: the dynamic shared memory of a block.
  uint32_t sharedBytes;
  /// CUDA: as KernelCall in backend/common/code.h describes them.
  uint16_t persistentBlocks;
  uint8_t clusterBlocks;
  bool awaitsPredecessor;
} SaliconKernel;

/// Each plugin has a fatbin besides those of the compiler's own kernels.
enum { kSaliconMostFatbins = 8, kSaliconMostPlugins = 64, kSaliconMostMapAxes = 5 };

/// What a CUtensorMap is encoded from. See ir/kernel/tensor_map.h.
typedef struct SaliconTensorMap {
  uint32_t argument;
  uint32_t rank;
  uint32_t elementBytes;
  uint32_t swizzleBytes;
  bool roundsToTF32;
  bool isIm2col;
  SaliconSlot start;
  SaliconSlot extents[kSaliconMostMapAxes];
  SaliconSlot strides[kSaliconMostMapAxes - 1];
  uint32_t box[kSaliconMostMapAxes];
  /// A copy's step along each axis, in elements.
  uint32_t elementStrides[kSaliconMostMapAxes];
  int lowerCorner[kSaliconMostMapAxes - 2];
  int upperCorner[kSaliconMostMapAxes - 2];
} SaliconTensorMap;

/// One element of a buffer.
typedef struct SaliconScalar {
  SaliconArgument buffer;
  /// In bytes.
  SaliconSlot offset;
} SaliconScalar;

typedef struct SaliconSteps {
  const struct SaliconStep* items;
  size_t count;
} SaliconSteps;

/// The tensors of a convolution, each with the axes batch or filter, channel, height and width.
enum {
  kSaliconImage,
  kSaliconFilters,
  kSaliconResult,
  kSaliconAddend,
  kSaliconBias,
  kSaliconConvolutionTensors,
};

typedef struct SaliconConvolutionTensor {
  SaliconArgument buffer;
  /// In bytes. The strides are in elements.
  uint64_t start;
  int64_t shape[4];
  int64_t strides[4];
} SaliconConvolutionTensor;

/// A launch as cuDNN could do it: result = relu(convolution(image, filters) + addend + bias).
typedef struct SaliconConvolution {
  uint32_t index;
  int32_t type;
  bool allowsTF32;
  bool hasRelu;
  /// An addend or a bias that is missing is all zeros.
  SaliconConvolutionTensor tensors[kSaliconConvolutionTensors];
  int64_t strides[2];
  int64_t dilations[2];
  int64_t padBefore[2];
  int64_t padAfter[2];
  SaliconArgument workspace;
} SaliconConvolution;

static inline bool hasTensor(const SaliconConvolution* convolution, int64_t tensor) {
  return convolution->tensors[tensor].shape[0] != 0;
}

typedef struct SaliconLaunch {
  uint32_t kernel;
  SaliconSlot tasks;
  uint32_t threads;
  /// Whether it writes any of the plan's `overwritten`.
  bool overwritesState;
  bool alwaysHasTasks;
  uint16_t tensorMapCount;
  const SaliconArgument* arguments;
  size_t argumentCount;
  SaliconSlots dimensions;
  /// For an observer: see salicon_launch.
  uint32_t index;
  /// Its tensor maps are the plan's from this one on.
  uint32_t firstTensorMap;
  const char* nodes;
  SaliconSlot flops;
  SaliconSlot bytes;
  /// Null unless cuDNN may do the launch, with the kernel as its fallback.
  const SaliconConvolution* externalCall;
} SaliconLaunch;

/// Gives a symbol the value of an int64_t, which must be within its bounds.
typedef struct SaliconRead {
  SaliconSlot symbol;
  SaliconScalar from;
  /// The ONNX node.
  const char* origin;
  /// Unless 0, the symbol is 0 or 1, and nothing mentions it but the conditions of two neighbouring
  /// branches, its arms. The first is this many steps further on.
  uint32_t armsAfter;
} SaliconRead;

typedef struct SaliconIf {
  SaliconSlot condition;
  SaliconSteps body;
  /// If over 1, it is the first of so many branches that each hold one kernel of the same launch. A
  /// run takes exactly one of them.
  uint32_t alternatives;
  /// It holds all that its entry does for some shapes.
  bool isVariant;
} SaliconIf;

/// A CUDA graph unrolls a loop to this many nodes at most, as even one that is switched off costs a
/// little.
enum { kSaliconMostUnrolled = 2048 };

typedef struct SaliconLoop {
  SaliconSlot index;
  SaliconSlot tripCount;
  /// Null, or a byte that ends the loop if it is 0 before an iteration.
  const SaliconScalar* condition;
  SaliconSteps body;
  /// Null, or an int64_t. Then only kernels mention the index, and one that is given -1 for it
  /// loads it from here.
  const SaliconArgument* counter;
} SaliconLoop;

typedef enum SaliconStepKind {
  kSaliconLaunch,
  kSaliconRead,
  kSaliconGuard,
  kSaliconIf,
  kSaliconLoop,
} SaliconStepKind;

typedef struct SaliconStep {
  SaliconStepKind kind;
  union {
    SaliconLaunch launch;
    SaliconRead read;
    SaliconShapeGuard guard;
    SaliconIf branch;
    SaliconLoop loop;
  };
} SaliconStep;

typedef struct SaliconEntry {
  /// The inputs, then the outputs.
  const SaliconPort* ports;
  const SaliconHeld* held;
  size_t heldCount;
  /// Whether a run first empties its slots, so that a failure leaves them empty.
  bool restartsSequences;
  /// Checked before any step.
  const SaliconShapeGuard* shapeGuards;
  size_t shapeGuardCount;
  SaliconSteps steps;
  /// Starts with the symbols, of which the first are the dimensions of the inputs and the state.
  const SaliconInstruction* program;
  size_t programLength;
  const SaliconSymbol* symbols;
  size_t dimensionCount;
  /// The variable that holds it, or null if the entry is no training step.
  const char* learningRate;
  /// Where among the variables a step in two calls has its sums.
  uint64_t gradientsOffset;
  uint64_t gradientsBytes;
} SaliconEntry;

typedef struct SaliconCheck {
  salicon_status status;
  const char* message;
} SaliconCheck;

/// The part of the runtime that only a library with external calls links.
typedef struct SaliconCudnn {
  /// Decides which calls cuDNN takes. Whatever it sets the context's `choices` to must be
  /// released.
  salicon_status (*choose)(salicon_context* context);
  void (*release)(salicon_context* context);
  bool (*takes)(const salicon_context* context, const SaliconLaunch* step);
  salicon_status (*run)(salicon_context* context, const SaliconLaunch* step, void* stream,
                        salicon_message* why);
} SaliconCudnn;

extern const SaliconCudnn kSaliconCudnn __attribute__((visibility("hidden")));

/// Stored bytes, and where they go among a plan's weights.
typedef struct SaliconRange {
  uint64_t from;
  uint64_t to;
  uint64_t bytes;
} SaliconRange;

typedef struct SaliconPlan {
  /// With this plan's own architectures and memory.
  salicon_info info;
  /// One for each of info.entries.
  const SaliconEntry* entries;
  const SaliconKernel* kernels;
  size_t kernelCount;
  /// Those of all plans. Null if they are in info.weights_file, which must then have this checksum.
  const unsigned char* weights;
  uint64_t weightsChecksum;

  /// For each of info.variables. The first `initialBytes` of the variables start as what follows
  /// the weights, and the rest as zeros.
  const uint64_t* variableOffsets;
  uint64_t initialBytes;

  /// A reset zeroes this much of the state, and then writes the context's seed if there is one.
  uint64_t zeroedStateBytes;
  bool hasSeed;
  uint64_t seedOffset;

  /// A check that fails writes its position here, plus 1, to the status word in the arena.
  const SaliconCheck* checks;
  size_t checkCount;
  uint64_t statusWordOffset;

  /// The most that any entry or step has. They size a context's scratch arrays.
  size_t maxPorts;
  size_t maxProgramLength;
  size_t maxHeld;
  size_t maxArguments;
  size_t maxDimensions;

  /// Null if there are no external calls.
  const SaliconCudnn* cudnn;
  size_t externalCallCount;

  /// CPU: the x86-64 microarchitecture level that the kernels need, or 0.
  int x86Level;

  /// CUDA: the kernels' fatbins, one after another, the ascending compute capabilities that they
  /// have machine code for, and the version of the toolkit that built them, as 13000 for 13.0.
  const unsigned char* fatbins;
  const int* archs;
  size_t archCount;
  int cudaVersion;

  /// CPU: what each thread holds for the kernels' own arrays.
  size_t scratchBytes;
  /// The state whose old values a run may have destroyed by the time that it fails.
  const SaliconArgument* overwritten;
  size_t overwrittenCount;
  /// For each entry.
  const bool* changesVariables;

  /// CUDA: as in sm_90a, the kernels run only on a GPU of exactly their architecture.
  bool isArchSpecific;
  /// CUDA: those of all launches, and the most that one has.
  const SaliconTensorMap* tensorMaps;
  size_t tensorMapCount;
  size_t maxTensorMaps;

  /// The stored weights of all plans, and the ranges of them that make up this one's. A GPU
  /// gets a copy of those. A CPU uses them in place, so its arguments have the stored offsets.
  uint64_t storedWeightsBytes;
  const SaliconRange* weightRanges;
  size_t weightRangeCount;

  /// CUDA: whether any read has arms, or any loop a counter.
  bool hasDecisions;

  /// CUDA: how many fatbins there are, and which of them holds each kernel.
  size_t fatbinCount;
  const uint8_t* fatbinOfKernel;

  /// Whether runs only append to the state, so that a shorter extent gives an earlier state.
  bool stateOnlyGrows;
  /// What each slot holds. Every entry has the same held dimensions.
  const SaliconStateTensor* stateTensors;
  size_t stateTensorCount;
  /// With more than one, each entry's last input names a slot for each of the run's sequences.
  /// Their rows of the sequence table, in the state, are the slot and the values of its held
  /// dimensions.
  size_t slotCount;
  uint64_t sequenceTableOffset;
  /// Unless 0, the first entry's first input may have more tokens than its steps take at once: so
  /// many of one sequence, and so many of all.
  int64_t chunkTokens;
  int64_t allChunkTokens;
  uint64_t modelDigest;
  /// Further members of a checkpoint's metadata, as JSON with a comma before each.
  const char* checkpointMetadata;
  /// Unless 0, the weights are replaceable: any file serves that was packed by these recipes.
  uint64_t recipesDigest;
} SaliconPlan;

/// A library of version 1 has only a SaliconPlan, with the address of its entries in place of this.
enum { kSaliconTablesVersion = 2 };

typedef struct SaliconLibrary {
  /// With the most memory that any plan needs.
  salicon_info info;
  uint64_t version;
  /// A machine takes the last that it can run.
  const SaliconPlan* const* plans;
  size_t planCount;
} SaliconLibrary;

/// Each library's own, since every symbol of the runtime is hidden. See plans.h.
extern const SaliconLibrary kSaliconLibrary __attribute__((visibility("hidden")));
