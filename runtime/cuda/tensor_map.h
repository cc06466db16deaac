#pragma once

#include "runtime/cuda/gpu.h"

/// What a run decides about a tensor map.
typedef struct TensorGeometry {
  void* address;
  cuuint64_t extents[kSaliconMostMapAxes];
  cuuint64_t strides[kSaliconMostMapAxes - 1];
} TensorGeometry;

/// All zeros until it is first encoded.
typedef struct EncodedMap {
  _Alignas(128) CUtensorMap map;
  TensorGeometry geometry;
} EncodedMap;

/// Brings `encoded` up to date for the launch. It calls the driver only if the geometry is new.
CUresult encodeTensorMap(const Driver* driver, const SaliconTensorMap* map, const Launch* launch,
                         EncodedMap* encoded);
