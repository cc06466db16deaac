#pragma once

#include <string>
#include <vector>

#include "ir/graph/plugin.h"
#include "ir/kernel/tensor_map.h"

namespace salicon {

/// How one kernel of a step is launched. Those that do the same work share a symbol.
///
/// A CPU kernel is the hidden function
///     void symbol(void* const* arguments, const int64_t* dimensions, int64_t first, int64_t end,
///                 void* scratch)
/// and does the tasks from `first` up to `end`. Tasks are independent and about equally long, and
/// neighbours share data, so a thread should take a contiguous run. It needs buffers aligned to
/// their element size, and scratch of the thread's own, aligned to 64 bytes.
///
/// A CUDA kernel is `extern "C"`. It takes the step's pointers, each dimension as an int64_t, and
/// then each tensor map as a CUtensorMap. It runs on `tasks` blocks of `threads` threads, both
/// along x, with `sharedBytes` of dynamic shared memory. It needs buffers aligned to 16 bytes.
///
/// With no tasks there is nothing to launch.
struct KernelCall {
  std::string symbol;
  Expr tasks;
  int threads = 1;
  /// The plan's symbols that the kernel takes, in its order.
  std::vector<Expr> dimensions;
  int64_t sharedBytes = 0;
  /// Their expressions mention only `dimensions`.
  std::vector<kernel::TensorMap> tensorMaps;
  /// Unless 0, the kernel is persistent: its blocks share out the tasks, however many they are. It
  /// runs on the least of `tasks`, this, and the GPU's multiprocessors, in whole clusters.
  int persistentBlocks = 0;
  /// The kernel itself declares its clusters, along x. `tasks` is a multiple of this.
  int clusterBlocks = 1;
  /// It touches no buffer before `griddepcontrol.wait`, so it may start while the kernel before it
  /// still runs.
  bool awaitsPredecessor = false;
  /// The part of the CUDA source that it is in.
  int part = 0;

  bool operator==(const KernelCall&) const = default;
};

/// The kernels that call one plugin's.
struct PluginCode {
  PluginFile file;
  std::vector<std::string> symbols;
  /// C or CUDA, to follow the plugin's own text.
  std::string source;
  bool operator==(const PluginCode&) const = default;
};

struct Code {
  /// For each step of the plan, one for each of its kernels.
  std::vector<std::vector<KernelCall>> calls;
  /// CUDA C++ for nvcc, or the LLVM IR that `object` was compiled from.
  std::string source;
  /// CUDA source may be compiled whole, or once with each value of SALICON_PART below this.
  int parts = 1;
  /// For the CPU, a position-independent ELF object that needs only libc and libm.
  std::string object;
  /// For the CPU, the most scratch that a kernel needs.
  int64_t scratchBytes = 0;
  /// On CUDA each is one more part.
  std::vector<PluginCode> plugins;

  bool operator==(const Code&) const = default;
};

}  // namespace salicon
