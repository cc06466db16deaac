#pragma once

#include <functional>
#include <span>
#include <vector>

#include "ir/types/tensor.h"

namespace salicon::evaluator {

using Extents = std::vector<int64_t>;

/// A strided look at a tensor's storage, so that most views copy nothing. The offset and the
/// strides count elements.
struct Array {
  Array() = default;
  /// The whole tensor, in row-major order.
  explicit Array(Tensor tensor);

  DType dtype() const { return storage.dtype(); }
  int rank() const { return static_cast<int>(extents.size()); }
  int64_t size() const;

  Array permuted(const Axes& order) const;
  Array sliced(int axis, int64_t start, int64_t count, int64_t step = 1) const;
  Array broadcast(const Extents& target) const;
  /// Copies only if no strides can express the new extents.
  Array reshaped(const Extents& target) const;

  /// Row-major elements of the given type. Shares the storage if it holds exactly those.
  Tensor toTensor(DType target) const;

  Tensor storage;
  int64_t offset = 0;
  Extents extents;
  Extents strides;
};

/// Uninitialised, in row-major order.
inline Array allocate(DType dtype, const Extents& extents) { return Array(Tensor(dtype, extents)); }

/// Evenly spaced elements of an array.
struct Row {
  DType dtype;
  std::byte* data;
  int64_t stride;
};

/// No row is longer, so that a few of them in any type fit the first-level cache.
inline constexpr int64_t kRowLength = 512;

/// Walks arrays of equal extents together, a row of each at a time, in no promised order.
void forEachRow(std::span<const Array> arrays,
                const std::function<void(std::span<const Row> rows, int64_t count)>& visit);

/// Converts as Opcode::Cast does where the types differ. The extents are equal.
void copy(const Array& source, const Array& destination);

}  // namespace salicon::evaluator
