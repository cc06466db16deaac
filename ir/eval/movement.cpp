#include <cstring>

#include "ir/eval/kernels.h"
#include "ir/support/error.h"

namespace salicon::evaluator {

Array pad(const Array& source, const Extents& before, const Scalar& fill, DType dtype,
          const Extents& extents) {
  Array result = allocate(dtype, extents);
  const Array filler(Array(Tensor::of(fill)).toTensor(dtype));
  Array inside = result;
  for (int axis = 0; axis < source.rank(); ++axis) {
    const int64_t end = before[axis] + source.extents[axis];
    for (const Array& border :
         {inside.sliced(axis, 0, before[axis]), inside.sliced(axis, end, extents[axis] - end)}) {
      copy(filler.broadcast(border.extents), border);
    }
    inside = inside.sliced(axis, before[axis], source.extents[axis]);
  }
  copy(source, inside);
  return result;
}

Array concat(std::span<const Array> pieces, int axis, DType dtype, const Extents& extents) {
  Array result = allocate(dtype, extents);
  int64_t start = 0;
  for (const Array& piece : pieces) {
    copy(piece, result.sliced(axis, start, piece.extents[axis]));
    start += piece.extents[axis];
  }
  return result;
}

Array gather(const Array& data, const Array& indices, int axis, const Extents& extents) {
  Tensor result(data.dtype(), extents);
  if (result.size() == 0) return Array(result);
  const Tensor source = data.toTensor(data.dtype());
  const Tensor list = indices.toTensor(DType::I64);
  const std::span positions(reinterpret_cast<const int64_t*>(list.data()), list.size());
  const int64_t extent = data.extents[axis];
  for (int64_t position : positions) {
    expect(position >= 0 && position < extent, "a Gather's index is out of range");
  }

  const int64_t sliceBytes = Array(source).strides[axis] * bytesOf(data.dtype());
  std::byte* next = result.mutableData();
  for (int64_t block = 0; block < source.bytes(); block += extent * sliceBytes) {
    for (int64_t position : positions) {
      std::memcpy(next, source.data() + block + position * sliceBytes, sliceBytes);
      next += sliceBytes;
    }
  }
  return Array(result);
}

}  // namespace salicon::evaluator
