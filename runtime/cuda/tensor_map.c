#include "runtime/cuda/tensor_map.h"

#include <string.h>

static TensorGeometry geometryOf(const SaliconTensorMap* map, const Launch* launch) {
  const int64_t* values = launch->values;
  TensorGeometry geometry = {(char*)launch->arguments[map->argument] + values[map->start]};
  for (uint32_t axis = 0; axis < map->rank; ++axis) {
    geometry.extents[axis] = (cuuint64_t)values[map->extents[axis]];
    if (axis > 0) geometry.strides[axis - 1] = (cuuint64_t)values[map->strides[axis - 1]];
  }
  return geometry;
}

/// A copy only moves bits, unless it rounds.
static CUtensorMapDataType typeOf(const SaliconTensorMap* map) {
  if (map->roundsToTF32) return CU_TENSOR_MAP_DATA_TYPE_TFLOAT32;
  if (map->elementBytes == 1) return CU_TENSOR_MAP_DATA_TYPE_UINT8;
  return map->elementBytes == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16 : CU_TENSOR_MAP_DATA_TYPE_UINT32;
}

static CUtensorMapSwizzle swizzleOf(const SaliconTensorMap* map) {
  switch (map->swizzleBytes) {
    case 32:
      return CU_TENSOR_MAP_SWIZZLE_32B;
    case 64:
      return CU_TENSOR_MAP_SWIZZLE_64B;
    case 128:
      return CU_TENSOR_MAP_SWIZZLE_128B;
    default:
      return CU_TENSOR_MAP_SWIZZLE_NONE;
  }
}

/// Drivers up to CUDA 13.1 set bit 85 of every map, though it is only valid for a tensor that spans
/// 128 KiB or more. NVIDIA's own libraries clear it likewise.
static void mendSmallTensor(const Driver* driver, const SaliconTensorMap* map,
                            const TensorGeometry* geometry, CUtensorMap* encoded) {
  enum { kLastFaultyVersion = 13010, kLargeBytes = 128 << 10, kLargeBit = 85 };
  uint64_t span = geometry->extents[0] * map->elementBytes;
  for (uint32_t axis = 1; axis < map->rank; ++axis) {
    span += (geometry->extents[axis] - 1) * geometry->strides[axis - 1];
  }
  if (driver->version > kLastFaultyVersion || span >= kLargeBytes) return;
  encoded->opaque[kLargeBit / 64] &= ~((cuuint64_t)1 << kLargeBit % 64);
}

CUresult encodeTensorMap(const Driver* driver, const SaliconTensorMap* map, const Launch* launch,
                         EncodedMap* encoded) {
  const TensorGeometry geometry = geometryOf(map, launch);
  if (memcmp(&geometry, &encoded->geometry, sizeof geometry) == 0) return CUDA_SUCCESS;
  // A failure may leave the map half written.
  encoded->geometry = (TensorGeometry){0};
  if (map->isIm2col) {
    TRY_DRIVER(driver->cuTensorMapEncodeIm2col(
        &encoded->map, typeOf(map), map->rank, geometry.address, geometry.extents, geometry.strides,
        map->lowerCorner, map->upperCorner, map->box[0], map->box[1], map->elementStrides,
        CU_TENSOR_MAP_INTERLEAVE_NONE, swizzleOf(map), CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
        CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
  } else {
    TRY_DRIVER(driver->cuTensorMapEncodeTiled(
        &encoded->map, typeOf(map), map->rank, geometry.address, geometry.extents, geometry.strides,
        map->box, map->elementStrides, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzleOf(map),
        CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
  }
  mendSmallTensor(driver, map, &geometry, &encoded->map);
  encoded->geometry = geometry;
  return CUDA_SUCCESS;
}
