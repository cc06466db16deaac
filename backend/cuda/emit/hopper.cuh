// The helpers for sm_90 and later.

// Waits until the kernel before this one has ended, and then lets the next one start.
HELPER void awaitPredecessor() {
  asm volatile("griddepcontrol.wait;\ngriddepcontrol.launch_dependents;" ::: "memory");
}

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

// A swizzle's pattern repeats every 1,024 bytes of the address.
extern __shared__ __align__(1024) unsigned char swizzledShared[];

struct alignas(64) TensorMap {
  unsigned long long opaque[16];
};

HELPER unsigned sharedAddress(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// Threads.

HELPER int lastBlock() { return gridDim.x - 1; }
// The shuffle tells the compiler that all the warp has one value.
HELPER int warpIndex() { return __shfl_sync(0xFFFFFFFFU, threadIdx.x / 32, 0); }
HELPER bool isElected() {
  unsigned elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xFFFFFFFF; selp.b32 %0, 1, 0, p; }"
               : "=r"(elected));
  return elected != 0;
}
template <int Count>
HELPER void growRegisters() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count));
}
template <int Count>
HELPER void shrinkRegisters() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count));
}

#define leaveKernel() return

HELPER void syncWarp() { __syncwarp(); }
HELPER void syncAmong(int id, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory");
}
HELPER void syncCluster() {
  asm volatile("barrier.cluster.arrive;\nbarrier.cluster.wait;" ::: "memory");
}

// `arrive` for `threads` neighbouring threads of the block.
HELPER bool arrive(unsigned* counter, unsigned blocks, int id, int threads) {
  __threadfence();
  syncAmong(id, threads);
  unsigned isLast = 0;
  if (threadIdx.x % threads == 0) {
    isLast = atomicInc(counter, blocks - 1) == blocks - 1;
    __threadfence();
  }
  asm volatile(
      "{ .reg .pred p; setp.ne.u32 p, %0, 0; bar.red.or.pred p, %1, %2, p; selp.b32 %0, 1, 0, p; }"
      : "+r"(isLast)
      : "r"(id), "r"(threads)
      : "memory");
  return isLast != 0;
}

// mbarriers.

template <int Arrivals>
HELPER void initBarrier(void* barrier) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(sharedAddress(barrier)),
               "n"(Arrivals)
               : "memory");
}
HELPER void publishBarriers() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }
// Waits until the phase of this parity is complete.
HELPER void waitAtBarrier(void* barrier, int parity) {
  asm volatile(
      "{ .reg .pred p;\n"
      "AGAIN: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1;\n"
      "@!p bra AGAIN; }" ::"r"(sharedAddress(barrier)),
      "r"(parity)
      : "memory");
}
HELPER void arriveAtBarrier(void* barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(sharedAddress(barrier)) : "memory");
}
// At the same barrier in a block of the cluster.
HELPER void arriveAtBarrier(void* barrier, int block) {
  asm volatile(
      "{ .reg .b32 remote; mapa.shared::cluster.u32 remote, %0, %1;"
      "mbarrier.arrive.shared::cluster.b64 _, [remote]; }" ::"r"(sharedAddress(barrier)),
      "r"(block)
      : "memory");
}
template <int Bytes>
HELPER void arriveExpecting(void* barrier) {
  asm volatile(
      "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(sharedAddress(barrier)),
      "n"(Bytes)
      : "memory");
}
// Keeps the phase from completing until this thread's `cp.async` copies so far have landed.
HELPER void holdForCopies(void* barrier) {
  asm volatile("cp.async.mbarrier.arrive.shared::cta.b64 [%0];" ::"r"(sharedAddress(barrier))
               : "memory");
}

// Bulk tensor copies. Each signals its bytes to a barrier, and a tiled one goes to the same place
// in the first `Blocks` blocks of the cluster.

HELPER void prefetchTensorMap(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

#define BULK_COPY(rank, mode, multicast, coordinates, after, ...)                    \
  asm volatile("cp.async.bulk.tensor." rank ".shared::cluster.global" mode           \
               ".mbarrier::complete_tx::bytes" multicast " [%0], [%1, {" coordinates \
               "}], [%2]" after ";" ::"r"(sharedAddress(to)),                        \
               "l"(&map), "r"(sharedAddress(barrier)), __VA_ARGS__                   \
               : "memory")
#define COPY_BOX(rank, coordinates, ...)                                                      \
  if constexpr (Blocks > 1) {                                                                 \
    BULK_COPY(rank, "", ".multicast::cluster", coordinates, ", %3", "h"(kMask), __VA_ARGS__); \
  } else {                                                                                    \
    BULK_COPY(rank, "", "", coordinates, "", "n"(0), __VA_ARGS__);                            \
  }

template <int Blocks, typename... Indices>
HELPER void copyBox(const TensorMap& map, void* to, void* barrier, Indices... indices) {
  [[maybe_unused]] constexpr unsigned short kMask = (1 << Blocks) - 1;
  const int at[5] = {int(indices)...};
  if constexpr (sizeof...(indices) == 1) {
    COPY_BOX("1d", "%4", "r"(at[0]))
  } else if constexpr (sizeof...(indices) == 2) {
    COPY_BOX("2d", "%4, %5", "r"(at[0]), "r"(at[1]))
  } else if constexpr (sizeof...(indices) == 3) {
    COPY_BOX("3d", "%4, %5, %6", "r"(at[0]), "r"(at[1]), "r"(at[2]))
  } else if constexpr (sizeof...(indices) == 4) {
    COPY_BOX("4d", "%4, %5, %6, %7", "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]))
  } else {
    COPY_BOX("5d", "%4, %5, %6, %7, %8", "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4]))
  }
}

// The first pixel's coordinates, and then the tap's offset along each spatial axis.
template <typename... Indices>
HELPER void copyPixels(const TensorMap& map, void* to, void* barrier, Indices... indices) {
  const int at[8] = {int(indices)...};
  const auto tap = [&](int i) { return static_cast<unsigned short>(at[i]); };
  if constexpr (sizeof...(indices) == 4) {
    BULK_COPY("3d", ".im2col", "", "%3, %4, %5", ", {%6}", "r"(at[0]), "r"(at[1]), "r"(at[2]),
              "h"(tap(3)));
  } else if constexpr (sizeof...(indices) == 6) {
    BULK_COPY("4d", ".im2col", "", "%3, %4, %5, %6", ", {%7, %8}", "r"(at[0]), "r"(at[1]),
              "r"(at[2]), "r"(at[3]), "h"(tap(4)), "h"(tap(5)));
  } else {
    BULK_COPY("5d", ".im2col", "", "%3, %4, %5, %6, %7", ", {%8, %9, %10}", "r"(at[0]), "r"(at[1]),
              "r"(at[2]), "r"(at[3]), "r"(at[4]), "h"(tap(5)), "h"(tap(6)), "h"(tap(7)));
  }
}

// `wgmma`.

// Orders the threads' own writes to shared memory before its reads.
HELPER void fenceAsyncProxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// A matrix in swizzled slabs, whose lines are `LineBytes` long. The fields count 16 bytes.
using Descriptor = unsigned long long;
template <int LineBytes, int SlabBytes>
HELPER Descriptor describeMatrix(const void* first) {
  constexpr Descriptor kSwizzle = LineBytes == 128 ? 1 : LineBytes == 64 ? 2 : 3;
  constexpr Descriptor kEightLines = 8 * LineBytes / 16;
  constexpr Descriptor kNextSlab = SlabBytes / 16;
  return kSwizzle << 62 | kEightLines << 32 | kNextSlab << 16 |
         (sharedAddress(first) & 0x3FFFF) >> 4;
}

HELPER Descriptor moveMatrix(unsigned chunks, Descriptor matrix) { return matrix + chunks; }

HELPER void warpgroupFence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
HELPER void warpgroupCommit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int Pending>
HELPER void warpgroupWait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}
// The compiler takes `wgmma` to be done at once. This keeps it from moving a use across a wait.
template <int Count>
HELPER void pinRegisters(float* first) {
  FOR_LANES(Count) asm volatile("" : "+f"(first[lane])::"memory");
}
template <int Count, typename Word>
HELPER void pinRegisters(Word* first) {
  FOR_LANES(Count) asm volatile("" : "+r"(first[lane])::"memory");
}

template <int N>
HELPER Vec<unsigned, N> roundedToTF32(Vec<unsigned, N> bits) {
  roundToTF32(bits);
  return bits;
}

#endif
