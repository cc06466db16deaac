// What the tests of Hopper's instructions share.
#pragma once

#include "tests/tools/gpusim/harness.h"

namespace salicon::gpusim {

class Hopper : public Simulator {
 protected:
  void SetUp() override { openContext("sm_90"); }
};

constexpr uint32_t kHopperSharedBytes = 16384;
constexpr const char* kClusterOfTwo = ".explicitcluster .reqnctapercluster 2, 1, 1";

/// As `wrapPtx`, for sm_90a. The kernel's second argument is a tensor map, whose address is in
/// %map. %first holds in thread 0, %rank is the block's in its cluster, and there are 128 registers
/// %a.
inline std::string wrapHopperPtx(const std::string& body, const std::string& directives = "") {
  return R"(.version 8.0
.target sm_90a
.address_size 64
.visible .entry test(.param .u64 data, .param .align 64 .b8 map[128]) )" +
         directives + R"( {
.reg .pred %p<8>; .reg .b16 %h<8>; .reg .b32 %r<8>; .reg .b64 %d<8>; .reg .b32 %a<128>;
.reg .b64 %data, %map; .reg .b32 %thread, %rank; .reg .pred %first;
ld.param.u64 %data, [data]; mov.u64 %map, map; cvta.param.u64 %map, %map;
mov.u32 %thread, %tid.x; mov.u32 %rank, %cluster_ctarank; setp.eq.u32 %first, %thread, 0;
)" + body +
         "\n}\n";
}

struct HopperLaunch {
  uint32_t threads = 32;
  uint32_t blocks = 1;
  std::string directives;
};

inline CUresult runOnHopper(const std::string& body, const HopperLaunch& how, CUdeviceptr data,
                            const CUtensorMap& map = {}) {
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  check(cuModuleLoadData(&module, wrapHopperPtx(body, how.directives).c_str()));
  check(cuModuleGetFunction(&kernel, module, "test"));
  return launch(kernel, {{how.blocks, 1, 1}, {how.threads, 1, 1}, kHopperSharedBytes}, data, map);
}

/// A loop that spins until the mbarrier at `offset` has completed a phase of that parity.
inline std::string waitFor(int offset, const std::string& parity) {
  return "{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [" +
         std::to_string(offset) + "], " + parity + "; @!done bra again; }";
}

/// The arguments of cuTensorMapEncodeTiled.
struct TiledMap {
  std::vector<cuuint64_t> extents;
  std::vector<cuuint64_t> strides;
  std::vector<cuuint32_t> box;
  std::vector<cuuint32_t> steps{1, 1, 1, 1, 1, 1};
  CUtensorMapDataType type = CU_TENSOR_MAP_DATA_TYPE_UINT32;
  CUtensorMapSwizzle swizzle = CU_TENSOR_MAP_SWIZZLE_NONE;

  CUresult encode(CUdeviceptr address, CUtensorMap& map) const {
    return cuTensorMapEncodeTiled(
        &map, type, extents.size(), reinterpret_cast<void*>(address), extents.data(),
        strides.data(), box.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
        CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  }
  CUtensorMap over(CUdeviceptr address) const {
    CUtensorMap map;
    check(encode(address, map));
    return map;
  }
};

}  // namespace salicon::gpusim
