// What CUTLASS's sm_90a kernels have in common here. CUTLASS makes a kernel's parameters on the
// host, tensor maps among them, so each test kernel comes with a function that does so.
#pragma once

#include <cstring>
#include <cute/tensor.hpp>
#include <cutlass/epilogue/collective/collective_builder.hpp>

struct LaunchShape {
  int multiprocessors;  ///< Given by the caller. The rest is for it.
  int grid[3];
  int threads;
  int sharedBytes;
};

template <typename Kernel>
bool prepareLaunch(typename Kernel::Arguments arguments, void* parameters, LaunchShape* shape) {
  arguments.hw_info.sm_count = shape->multiprocessors;
  if (!Kernel::can_implement(arguments)) return false;
  const typename Kernel::Params made = Kernel::to_underlying_arguments(arguments, nullptr);
  std::memcpy(parameters, &made, sizeof made);
  const dim3 grid = Kernel::get_grid_shape(made);
  *shape = {shape->multiprocessors,
            {int(grid.x), int(grid.y), int(grid.z)},
            Kernel::MaxThreadsPerBlock,
            Kernel::SharedStorageSize};
  return true;
}

#define DEFINE_KERNEL(Kernel, clusterX, clusterY)                                             \
  extern "C" __global__ void __cluster_dims__(clusterX, clusterY, 1) __launch_bounds__(       \
      Kernel::MaxThreadsPerBlock, 1) run(const __grid_constant__ Kernel::Params parameters) { \
    extern __shared__ __align__(1024) char shared[];                                          \
    Kernel()(parameters, shared);                                                             \
  }
