#include "ir/eval/array.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <optional>

#include "ir/eval/rows.h"
#include "ir/support/error.h"
#include "ir/types/limits.h"

namespace salicon::evaluator {
namespace {

/// Below this, the cost of starting a row outweighs walking memory in order.
constexpr int64_t kShortRow = 8;

/// One loop over several arrays, with a stride for each.
struct StridedLoop {
  int64_t extent = 1;
  Extents strides;
};

/// The fewest loops that walk the arrays, outermost first. There is at least one.
std::vector<StridedLoop> mergeAxes(std::span<const Array> arrays) {
  std::vector<StridedLoop> loops;
  for (int axis = 0; axis < arrays[0].rank(); ++axis) {
    StridedLoop loop{arrays[0].extents[axis], {}};
    if (loop.extent == 1) continue;
    for (const Array& array : arrays) loop.strides.push_back(array.strides[axis]);
    const auto continues = [&](int64_t outer, int64_t inner) {
      return outer == inner * loop.extent;
    };
    if (!loops.empty() && std::ranges::equal(loops.back().strides, loop.strides, continues)) {
      loop.extent *= loops.back().extent;
      loops.pop_back();
    }
    loops.push_back(std::move(loop));
  }
  if (loops.empty()) loops.push_back({1, Extents(arrays.size(), 1)});
  return loops;
}

/// Possible when each new axis lies within one run of evenly spaced elements.
std::optional<Extents> stridesAfterReshape(const Array& array, const Extents& target) {
  std::vector<StridedLoop> runs = mergeAxes({&array, 1});
  Extents strides(target.size(), 0);
  for (size_t axis = target.size(); axis-- > 0;) {
    if (target[axis] == 1) continue;
    StridedLoop& run = runs.back();
    if (run.extent % target[axis] != 0) return std::nullopt;
    strides[axis] = run.strides[0];
    run.extent /= target[axis];
    run.strides[0] *= target[axis];
    if (run.extent == 1) runs.pop_back();
  }
  return strides;
}

template <int64_t kBytes>
void copyElements(Row source, Row destination, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(destination.data + i * destination.stride * kBytes,
                source.data + i * source.stride * kBytes, kBytes);
  }
}

void copyRow(const Row& source, const Row& destination, int64_t count) {
  const int bytes = bytesOf(source.dtype);
  if (source.stride == 1 && destination.stride == 1) {
    std::memcpy(destination.data, source.data, count * bytes);
  } else if (bytes == 1) {
    copyElements<1>(source, destination, count);
  } else if (bytes == 2) {
    copyElements<2>(source, destination, count);
  } else if (bytes == 4) {
    copyElements<4>(source, destination, count);
  } else {
    copyElements<8>(source, destination, count);
  }
}

void convertRow(const Row& source, const Row& destination, int64_t count) {
  withWorkingType(source.dtype, [&]<typename Work>() {
    std::array<Work, kRowLength> values;
    load(source, count, values.data());
    store(values.data(), count, destination);
  });
}

}  // namespace

Array::Array(Tensor tensor)
    : storage(std::move(tensor)), extents(storage.extents()), strides(extents.size()) {
  std::exclusive_scan(extents.rbegin(), extents.rend(), strides.rbegin(), int64_t{1},
                      std::multiplies());
}

int64_t Array::size() const {
  return std::accumulate(extents.begin(), extents.end(), int64_t{1}, std::multiplies());
}

Array Array::permuted(const Axes& order) const {
  Array result = *this;
  for (int axis = 0; axis < rank(); ++axis) {
    result.extents[axis] = extents[order[axis]];
    result.strides[axis] = strides[order[axis]];
  }
  return result;
}

Array Array::sliced(int axis, int64_t start, int64_t count, int64_t step) const {
  Array result = *this;
  result.offset += start * strides[axis];
  result.extents[axis] = count;
  result.strides[axis] *= step;
  return result;
}

Array Array::broadcast(const Extents& target) const {
  Array result = *this;
  result.extents = target;
  result.strides.resize(target.size(), 0);
  for (int axis = 0; axis < rank(); ++axis) {
    if (extents[axis] == 1) result.strides[axis] = 0;
  }
  return result;
}

Array Array::reshaped(const Extents& target) const {
  if (size() == 0) return allocate(dtype(), target);
  std::optional<Extents> kept = stridesAfterReshape(*this, target);
  if (!kept && !isModestConstant(size() * bytesOf(dtype()), storage.bytes())) {
    refuse(ErrorCode::SizeLimit,
           "reshaping makes a constant of {}, and the limit on one is {} bytes",
           toString(toShape(target)), limits().foldedBytes);
  }
  if (!kept) return Array(toTensor(dtype()).reshaped(target));
  Array result = *this;
  result.extents = target;
  result.strides = std::move(*kept);
  return result;
}

Tensor Array::toTensor(DType target) const {
  const std::vector<StridedLoop> loops = mergeAxes({this, 1});
  const bool isRowMajor = loops.size() == 1 && loops[0].strides[0] == 1;
  if (target == dtype() && isRowMajor && size() == storage.size()) return storage.reshaped(extents);
  const Array result = allocate(target, extents);
  copy(*this, result);
  return result.storage;
}

void forEachRow(std::span<const Array> arrays,
                const std::function<void(std::span<const Row>, int64_t)>& visit) {
  if (arrays[0].size() == 0) return;
  std::vector<StridedLoop> loops = mergeAxes(arrays);
  auto innermost = std::find_if(loops.rbegin(), loops.rend(),
                                [](const StridedLoop& loop) { return loop.extent >= kShortRow; });
  if (innermost == loops.rend()) innermost = loops.rbegin();
  const StridedLoop inner = *innermost;
  loops.erase(std::next(innermost).base());

  std::vector<Row> rows;
  Extents bytes;
  for (size_t i = 0; i < arrays.size(); ++i) {
    bytes.push_back(bytesOf(arrays[i].dtype()));
    auto* data = const_cast<std::byte*>(arrays[i].storage.data());
    rows.push_back({arrays[i].dtype(), data + arrays[i].offset * bytes[i], inner.strides[i]});
  }
  const auto advance = [&](const StridedLoop& loop, int64_t steps) {
    for (size_t i = 0; i < rows.size(); ++i) rows[i].data += steps * loop.strides[i] * bytes[i];
  };

  Extents position(loops.size(), 0);
  for (bool more = true; more;) {
    int64_t done = 0;
    for (; inner.extent - done > kRowLength; done += kRowLength) {
      visit(rows, kRowLength);
      advance(inner, kRowLength);
    }
    visit(rows, inner.extent - done);
    advance(inner, -done);

    more = false;
    for (size_t level = loops.size(); !more && level-- > 0;) {
      more = ++position[level] < loops[level].extent;
      advance(loops[level], more ? 1 : 1 - loops[level].extent);
      if (!more) position[level] = 0;
    }
  }
}

void copy(const Array& source, const Array& destination) {
  const auto move = source.dtype() == destination.dtype() ? copyRow : convertRow;
  forEachRow(std::array{source, destination},
             [&](std::span<const Row> rows, int64_t count) { move(rows[0], rows[1], count); });
}

}  // namespace salicon::evaluator
