// Driver calls that encode tensor maps, under the rules that cuda.h gives for them.
#include <cstring>

#include "tools/gpusim/driver/driver.h"
#include "tools/gpusim/state/tensor_map.h"

using namespace salicon::gpusim;

namespace {

constexpr int64_t kMostBoxElements = 256;

void checkWithin(std::string_view name, int64_t value, int64_t lowest, int64_t highest) {
  if (value >= lowest && value <= highest) return;
  fail(CUDA_ERROR_INVALID_VALUE, "{} is {}, which must be {} to {}", name, value, lowest, highest);
}

void checkMultiple(std::string_view name, uint64_t value, uint64_t multiple) {
  if (value % multiple == 0) return;
  fail(CUDA_ERROR_INVALID_VALUE, "{} is {}, which must be a multiple of {}", name, value, multiple);
}

/// The arguments that both kinds of map have.
struct TensorArguments {
  CUtensorMapDataType type;
  cuuint32_t rank;
  void* address;
  const cuuint64_t* extents;
  const cuuint64_t* strides;
  const cuuint32_t* traversalStrides;
  CUtensorMapInterleave interleave;
  CUtensorMapSwizzle swizzle;
  CUtensorMapL2promotion promotion;
  CUtensorMapFloatOOBfill fill;
};

uint32_t elementBytesOf(CUtensorMapDataType type) {
  switch (type) {
    case CU_TENSOR_MAP_DATA_TYPE_UINT8:
      return 1;
    case CU_TENSOR_MAP_DATA_TYPE_UINT16:
    case CU_TENSOR_MAP_DATA_TYPE_FLOAT16:
    case CU_TENSOR_MAP_DATA_TYPE_BFLOAT16:
      return 2;
    case CU_TENSOR_MAP_DATA_TYPE_UINT32:
    case CU_TENSOR_MAP_DATA_TYPE_INT32:
    case CU_TENSOR_MAP_DATA_TYPE_FLOAT32:
    case CU_TENSOR_MAP_DATA_TYPE_TFLOAT32:
      return 4;
    case CU_TENSOR_MAP_DATA_TYPE_UINT64:
    case CU_TENSOR_MAP_DATA_TYPE_INT64:
    case CU_TENSOR_MAP_DATA_TYPE_FLOAT64:
      return 8;
    default:
      fail(CUDA_ERROR_NOT_SUPPORTED, "tensorDataType {} is not simulated", static_cast<int>(type));
  }
}

TensorMap describeTensor(const Gpu& gpu, const TensorArguments& tensor, uint32_t lowestRank) {
  if (gpu.architecture < 90) {
    fail(CUDA_ERROR_NOT_SUPPORTED, "an sm_{} has no tensor maps", gpu.architecture);
  }
  if (tensor.interleave != CU_TENSOR_MAP_INTERLEAVE_NONE ||
      tensor.fill != CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) {
    fail(CUDA_ERROR_NOT_SUPPORTED, "interleaved layouts and filling with NaNs are not simulated");
  }
  checkWithin("tensorRank", tensor.rank, lowestRank, TensorMap::kMaxRank);
  checkWithin("swizzle", tensor.swizzle, CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_SWIZZLE_128B);
  checkWithin("l2Promotion", tensor.promotion, CU_TENSOR_MAP_L2_PROMOTION_NONE,
              CU_TENSOR_MAP_L2_PROMOTION_L2_256B);
  TensorMap map{.address = reinterpret_cast<uint64_t>(tensor.address),
                .strides = {elementBytesOf(tensor.type)},
                .rank = static_cast<uint8_t>(tensor.rank),
                .roundsToTensorFloat = tensor.type == CU_TENSOR_MAP_DATA_TYPE_TFLOAT32};
  if (tensor.swizzle != CU_TENSOR_MAP_SWIZZLE_NONE)
    map.swizzleBytes = kChunkBytes << tensor.swizzle;
  checkMultiple("globalAddress", map.address, kChunkBytes);
  for (uint32_t axis = 0; axis < map.rank; ++axis) {
    const uint64_t extent = (&required(tensor.extents))[axis];
    const uint32_t step = (&required(tensor.traversalStrides))[axis];
    checkWithin(fmt::format("globalDim[{}]", axis), extent, 1, int64_t{1} << 32);
    checkWithin(fmt::format("elementStrides[{}]", axis), step, 1, 8);
    map.lastIndices[axis] = extent - 1;
    map.traversalStrides[axis] = step;
    if (axis == 0) continue;
    const std::string name = fmt::format("globalStrides[{}]", axis - 1);
    map.strides[axis] = (&required(tensor.strides))[axis - 1];
    checkWithin(name, map.strides[axis], 0, (int64_t{1} << 40) - 1);
    checkMultiple(name, map.strides[axis], kChunkBytes);
  }
  return map;
}

void encode(const TensorMap& map, CUtensorMap* result) {
  constexpr std::string_view kRow = "the size in bytes of a row of the box";
  checkMultiple(kRow, map.rowBytes(), kChunkBytes);
  if (map.swizzleBytes != 0) checkWithin(kRow, map.rowBytes(), kChunkBytes, map.swizzleBytes);
  if (!result) fail(CUDA_ERROR_INVALID_VALUE, "tensorMap is null");
  checkMultiple("the address of tensorMap", reinterpret_cast<uint64_t>(result),
                TensorMap::kAlignment);
  // The type asks for more alignment than the call does.
  void* const bytes = result;
  std::memset(bytes, 0, sizeof *result);
  std::memcpy(bytes, &map, sizeof map);
}

}  // namespace

CUresult cuTensorMapEncodeTiled(CUtensorMap* result, CUtensorMapDataType type, cuuint32_t rank,
                                void* address, const cuuint64_t* extents, const cuuint64_t* strides,
                                const cuuint32_t* box, const cuuint32_t* traversalStrides,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    TensorMap map = describeTensor(driver.gpu(),
                                   {type, rank, address, extents, strides, traversalStrides,
                                    interleave, swizzle, promotion, fill},
                                   1);
    for (uint32_t axis = 0; axis < rank; ++axis) {
      checkWithin(fmt::format("boxDim[{}]", axis), (&required(box))[axis], 1, kMostBoxElements);
      map.box[axis] = box[axis];
    }
    encode(map, result);
  });
}

CUresult cuTensorMapEncodeIm2col(CUtensorMap* result, CUtensorMapDataType type, cuuint32_t rank,
                                 void* address, const cuuint64_t* extents,
                                 const cuuint64_t* strides, const int* lowerCorner,
                                 const int* upperCorner, cuuint32_t channels, cuuint32_t pixels,
                                 const cuuint32_t* traversalStrides,
                                 CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                 CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    TensorMap map = describeTensor(driver.gpu(),
                                   {type, rank, address, extents, strides, traversalStrides,
                                    interleave, swizzle, promotion, fill},
                                   3);
    checkWithin("channelsPerPixel", channels, 1, kMostBoxElements);
    checkWithin("pixelsPerColumn", pixels, 1, 1024);
    map.isIm2col = true;
    map.box = {static_cast<uint16_t>(channels), static_cast<uint16_t>(pixels)};
    // The spatial axes share 16 bits for each corner.
    const int limit = 1 << (16 / (rank - 2) - 1);
    for (uint32_t axis = 0; axis + 2 < rank; ++axis) {
      const int lower = (&required(lowerCorner))[axis];
      const int upper = (&required(upperCorner))[axis];
      checkWithin(fmt::format("pixelBoxLowerCorner[{}]", axis), lower, -limit, limit - 1);
      checkWithin(fmt::format("pixelBoxUpperCorner[{}]", axis), upper, -limit, limit - 1);
      if (lower >= map.extent(axis + 1) + upper) {
        fail(CUDA_ERROR_INVALID_VALUE, "the bounding box is empty along axis {}", axis + 1);
      }
      map.lowerCorner[axis] = lower;
      map.upperCorner[axis] = upper;
    }
    encode(map, result);
  });
}
