// The types of Salicon's C interface. Every generated header starts with a copy of this file, so
// it has an include guard of its own.
//
// The interface only grows. A struct that starts with `size` gains fields at its end, the others
// use up their reserved fields, and zero always means "as before".
#ifndef SALICON_INTERFACE_VERSION
#define SALICON_INTERFACE_VERSION 1

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SALICON_MAX_RANK 16

typedef int32_t salicon_status;
enum {
  SALICON_OK = 0,
  SALICON_INVALID_ARGUMENT = 1,  // A pointer, count, element type or option is wrong.
  SALICON_INVALID_SHAPE = 2,     // The inputs' shapes are not ones that the model takes.
  SALICON_BUFFER_TOO_SMALL = 3,
  SALICON_UNSUPPORTED = 4,  // This machine cannot run the library.
  SALICON_OUT_OF_MEMORY = 5,
  SALICON_DEVICE_ERROR = 6,
  SALICON_CHECK_FAILED = 7,     // The data broke a rule, as an index out of range does.
  SALICON_BOUND_EXCEEDED = 8,   // State, or an extent computed from data, outgrew its bound.
  SALICON_INVALID_WEIGHTS = 9,  // A weights file or checkpoint is missing, damaged or another's.
  SALICON_NOT_FINITE = 10,      // A training step met an infinity or a NaN, and changed no weight.
  SALICON_WRITE_FAILED = 11,    // A checkpoint could not be written. An older one is as it was.
  SALICON_BUSY = 12,       // Another call is using the context, or the variables. Nothing was done.
  SALICON_STATE_LOST = 13  // An earlier run overwrote the state and then failed. Reset it.
};

// Element types, numbered as in ONNX. Those of 6, 4 and 2 bits are packed as there: in row-major
// order with no gap between elements or rows, the first element in a byte's lowest bits.
enum {
  SALICON_F32 = 1,
  SALICON_U8 = 2,
  SALICON_I8 = 3,
  SALICON_U16 = 4,
  SALICON_I16 = 5,
  SALICON_I32 = 6,
  SALICON_I64 = 7,
  SALICON_BOOL = 9,
  SALICON_F16 = 10,
  SALICON_F64 = 11,
  SALICON_U32 = 12,
  SALICON_U64 = 13,
  SALICON_BF16 = 16,
  SALICON_F8E4M3FN = 17,
  SALICON_F8E4M3FNUZ = 18,
  SALICON_F8E5M2 = 19,
  SALICON_F8E5M2FNUZ = 20,
  SALICON_U4 = 21,
  SALICON_I4 = 22,
  SALICON_F4E2M1 = 23,
  SALICON_F8E8M0 = 24,
  SALICON_U2 = 25,
  SALICON_I2 = 26,
  SALICON_F6E2M3 = 27,
  SALICON_F6E3M2 = 28
};

// Where a tensor's elements are.
enum { SALICON_HOST = 0, SALICON_DEVICE = 1 };

// Dense row-major elements in memory that the caller owns. Start from a zeroed struct.
// For an output, set `data`, `capacity` and `location`, and the library sets the rest.
typedef struct salicon_tensor {
  void* data;
  uint64_t capacity;  // The bytes at `data`.
  int32_t type;
  int32_t location;
  int64_t rank;
  int64_t shape[SALICON_MAX_RANK];
  uint64_t reserved[4];
} salicon_tensor;

enum {
  // A CUDA context takes only device tensors, and allocates no room to stage host tensors.
  SALICON_DEVICE_TENSORS_ONLY = 1,
  // A CUDA context launches its kernels one by one, and builds no CUDA graph.
  SALICON_NO_GRAPH = 2
};

// Zero it and set `size`. A null pointer in its place gives every default.
typedef struct salicon_options {
  uint32_t size;  // sizeof(salicon_options)
  // Read by `supported` and `model_create`:
  int32_t device;      // The GPU's ordinal.
  const char* driver;  // The CUDA driver to open, instead of "libcuda.so.1".
  // Read by `context_create`:
  int32_t threads;  // CPU threads, the caller's included. 0: one for each usable processor.
  uint32_t flags;
  void* arena;  // Scratch memory on the target to use instead of allocating, aligned to 128 bytes.
  uint64_t arena_bytes;
  uint64_t seed;  // For random operators.
  // Read by `model_create`:
  const char* weights_path;  // External weights, instead of the file beside the library.
} salicon_options;

// Why a call that has no context failed.
typedef struct salicon_message {
  char text[512];
} salicon_message;

// The values that an extent may take, inclusive.
typedef struct salicon_extent {
  int64_t min;
  int64_t max;
  const char* name;  // Null if it is fixed. Extents with the same name are equal.
} salicon_extent;

enum {
  // Only a run tells an output's shape. It needs the capacity for the shape that `output_shapes`
  // gives, which is an upper bound.
  SALICON_SHAPE_DEPENDS_ON_DATA = 1,
  // An output's rank depends on the run, which sets the real one. `rank` and `shape` here describe
  // it at its largest rank.
  SALICON_RANK_VARIES = 2,
  // The input of `--slots`: a different slot for each of a run's sequences, in host memory.
  SALICON_NAMES_SLOTS = 4
};

typedef struct salicon_tensor_info {
  const char* name;
  int32_t type;
  int32_t rank;
  const salicon_extent* shape;
  uint64_t max_bytes;  // The most that any run needs.
  uint64_t flags;
  uint64_t reserved[4];
} salicon_tensor_info;

// One function of the model. Entry 0 is "main", and each `--entry` adds another.
typedef struct salicon_entry_info {
  const char* name;
  const salicon_tensor_info* inputs;
  size_t input_count;
  const salicon_tensor_info* outputs;
  size_t output_count;
  uint64_t reserved[4];
} salicon_entry_info;

typedef struct salicon_info {
  size_t size;
  const char* name;    // The prefix of the library's functions.
  const char* target;  // "cpu" or "cuda"
  const char* arch;    // As `--arch` spells it.
  const salicon_entry_info* entries;
  size_t entry_count;
  uint64_t weights_bytes;  // Held by each model.
  uint64_t arena_bytes;    // Held by each context.
  uint64_t staging_bytes;  // Held by each CUDA context that takes host tensors.
  uint64_t state_bytes;    // Held by each context, and kept from one run to the next.
  // The name of the file beside the library that holds the weights. Null if they are inside it.
  const char* weights_file;
  // What training changes: the weights, by their ONNX names, and the optimisers' state.
  const salicon_tensor_info* variables;
  size_t variable_count;
  uint64_t variables_bytes;  // Held by each model.
} salicon_info;

enum {
  // `load` takes the variables that the file has, and leaves the others as they are. `last_error`
  // then says what was skipped.
  SALICON_LOAD_PARTIAL = 1
};

// Owns the weights and the variables. Any number of threads may share one, but a call that changes
// variables, such as a training step, must not overlap with another: the later one gets
// SALICON_BUSY.
typedef struct salicon_model salicon_model;
// Owns all that a run writes, state included. One thread may use it at a time, and a second gets
// SALICON_BUSY. Its model must outlive it.
typedef struct salicon_context salicon_context;

// One launch of a kernel, as an observer sees it.
typedef struct salicon_launch {
  uint32_t size;
  // Its position among the launches in the library, which loops and runs repeat.
  uint32_t index;
  const char* kernel;
  // The ONNX nodes that it computes.
  const char* nodes;
  // The arithmetic that its nodes stand for, and the sizes of the tensors that it reads and writes.
  int64_t flops;
  int64_t bytes;
  double seconds;
  // Copies bytes of one of the kernel's buffers to the host, for a tool that knows the plan and so
  // their layout and their size in this run. Only the observer may call it, with its own `launch`.
  salicon_status (*read)(const struct salicon_launch* launch, size_t argument, uint64_t offset,
                         void* host, uint64_t bytes);
} salicon_launch;

typedef void salicon_observer(void* user, const salicon_launch* launch);

// A library's functions. Each is also exported as NAME_function. Any `why` may be null.
typedef struct salicon_interface {
  uint32_t size;
  uint32_t version;

  const salicon_info* (*info)(void);
  // SALICON_OK if this machine can run the library. It allocates nothing.
  salicon_status (*supported)(const salicon_options* options, salicon_message* why);

  // These two allocate all the memory that runs need. Destroying null does nothing.
  salicon_status (*model_create)(const salicon_options* options, salicon_model** model,
                                 salicon_message* why);
  salicon_status (*context_create)(salicon_model* model, const salicon_options* options,
                                   salicon_context** context, salicon_message* why);
  void (*model_destroy)(salicon_model* model);
  void (*context_destroy)(salicon_context* context);

  // Sets the outputs' types and shapes from the inputs' and the state's, and touches no data.
  salicon_status (*output_shapes)(salicon_context* context, size_t entry,
                                  const salicon_tensor* inputs, size_t input_count,
                                  salicon_tensor* outputs, size_t output_count);
  // `enqueue` on the context's own stream, then `wait`.
  salicon_status (*run)(salicon_context* context, size_t entry, const salicon_tensor* inputs,
                        size_t input_count, salicon_tensor* outputs, size_t output_count);
  // Starts a run on a CUstream, where null is CUDA's default stream. A CPU library ignores the
  // stream. The `outputs` array and all the data must stay valid until `wait` returns. Where data
  // decides a branch, a loop or an extent, this call waits for that data.
  salicon_status (*enqueue)(salicon_context* context, size_t entry, const salicon_tensor* inputs,
                            size_t input_count, salicon_tensor* outputs, size_t output_count,
                            void* stream);
  // Returns when the enqueued runs have ended, which makes their outputs and shapes final.
  salicon_status (*wait)(salicon_context* context);
  // The message of the last call on this context that failed, or "".
  const char* (*last_error)(const salicon_context* context);
  // `wait`, and then puts the state and the random numbers back as `context_create` left them.
  salicon_status (*reset)(salicon_context* context);
  // From now on a run waits for each kernel, times it, and calls the observer. Null ends that.
  salicon_status (*observe)(salicon_context* context, salicon_observer* observer, void* user);
  // A line for each convolution that `--cudnn` offered: what runs it ("cuDNN" or "kernel"), its
  // ONNX nodes and the reason, with tabs between. The text lasts as long as the context.
  const char* (*choices)(const salicon_context* context);

  // These act on the variables of the context's model, after a `wait`.
  salicon_status (*set_learning_rate)(salicon_context* context, size_t entry, float rate);
  // `data` is on the host, and `bytes` is the variable's size.
  salicon_status (*read_variable)(salicon_context* context, const char* name, void* data,
                                  uint64_t bytes);
  salicon_status (*write_variable)(salicon_context* context, const char* name, const void* data,
                                   uint64_t bytes);
  // A checkpoint is a safetensors file. `save` replaces one whole or not at all, and `load` checks
  // all names, types and shapes before it changes anything.
  salicon_status (*save)(salicon_context* context, const char* path);
  salicon_status (*load)(salicon_context* context, const char* path, uint32_t flags);

  // An older library lacks what follows, and its `size` ends before it.

  // These act on the state of one slot, after a `wait`. Without `--slots` there is only slot 0.

  // Rewinds state that only grows, such as a KV cache, to its first `length` positions.
  salicon_status (*truncate)(salicon_context* context, size_t slot, int64_t length);
  salicon_status (*reset_slot)(salicon_context* context, size_t slot);
  salicon_status (*copy_slot)(salicon_context* context, size_t from, size_t to);
  // A saved slot is a safetensors file. Any library of the same model and the same types of state
  // loads it, if it has room. `load_slot` checks that before it changes anything.
  salicon_status (*save_slot)(salicon_context* context, size_t slot, const char* path);
  salicon_status (*load_slot)(salicon_context* context, size_t slot, const char* path);
  // The positions that such state has.
  salicon_status (*slot_length)(salicon_context* context, size_t slot, int64_t* length);

  // As `info`, for the plan that `model_create` chose: `arch` is one of the library's, and the
  // memory is that plan's. Null if the model is not this library's.
  const salicon_info* (*model_info)(const salicon_model* model);
  // `wait`, and then has the context use another of the library's models, on the same device. It
  // keeps its memory and its state, and sees that model's variables. If this fails, nothing
  // changes.
  salicon_status (*move_context)(salicon_context* context, salicon_model* model);
  // `wait`, and then gives the sums of an entry with `--split-step`, as one array on the target. To
  // join several workers' gradients, add their arrays element by element. It lasts as the model
  // does.
  salicon_status (*gradients)(salicon_context* context, size_t entry, float** data,
                              uint64_t* count);
} salicon_interface;

// The one symbol that every library exports under the same name, for `dlsym`. Pass
// SALICON_INTERFACE_VERSION. It returns null if the library is older than that.
#define SALICON_GET_INTERFACE "salicon_get_interface"
typedef const salicon_interface* (*salicon_get_interface_function)(uint32_t version);

#ifdef __cplusplus
}
#endif

#endif  // SALICON_INTERFACE_VERSION
