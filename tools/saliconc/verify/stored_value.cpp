#include "tools/saliconc/verify/stored_value.h"

#include <algorithm>

#include "ir/support/error.h"

namespace salicon {
namespace {

/// From the value's start, for each element in row-major order.
std::vector<int64_t> offsetsOf(const StoredValue& value) {
  std::vector<int64_t> offsets{0};
  for (size_t axis = 0; axis < value.extents.size(); ++axis) {
    std::vector<int64_t> deeper;
    for (const int64_t offset : offsets) {
      for (int64_t index = 0; index < value.extents[axis]; ++index) {
        deeper.push_back(offset + index * value.strides[axis]);
      }
    }
    offsets = std::move(deeper);
  }
  return offsets;
}

}  // namespace

std::optional<StoredValue> locate(const Plan& plan, const Placement& placement,
                                  const std::vector<int64_t>& extents,
                                  const std::function<std::optional<int64_t>(Expr)>& valueOf) {
  const std::optional<int64_t> start = valueOf(plan.offsetOf(placement));
  if (!start) return std::nullopt;
  StoredValue value{plan.buffers[placement.buffer].type.dtype, *start, extents};
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    Coordinates position(extents.size());
    position[axis] = 1;
    const std::optional<int64_t> next = valueOf(plan.offsetOf(placement, position));
    if (!next) return std::nullopt;
    value.strides.push_back(*next - *start);
  }
  return value;
}

Tensor readStored(const StoredValue& value, const salicon_launch& launch, size_t argument) {
  Tensor tensor(value.dtype, value.extents);
  const std::vector<int64_t> offsets = offsetsOf(value);
  if (offsets.empty()) return tensor;
  const int64_t size = bytesOf(value.dtype);
  std::vector<std::byte> span((offsets.back() + 1) * size);

  std::vector<int64_t> sorted = offsets;
  std::ranges::sort(sorted);
  for (size_t first = 0, end = 1; first < sorted.size(); first = end++) {
    while (end < sorted.size() && sorted[end] == sorted[end - 1] + 1) ++end;
    const salicon_status status =
        launch.read(&launch, argument, (value.start + sorted[first]) * size,
                    &span[sorted[first] * size], (end - first) * size);
    if (status != SALICON_OK)
      refuse(ErrorCode::RunFailed, "the results of {} cannot be read", launch.kernel);
  }
  for (std::byte* element = tensor.mutableData(); const int64_t offset : offsets) {
    element = std::copy_n(&span[offset * size], size, element);
  }
  return tensor;
}

}  // namespace salicon
