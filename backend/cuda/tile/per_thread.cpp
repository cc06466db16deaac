#include "backend/cuda/tile/per_thread.h"

#include <algorithm>

namespace salicon::cuda {

using kernel::ArrayId;
using kernel::Builder;

int lanesFor(const Lowering& lowering, Expr count) {
  std::vector<Value> arguments = lowering.group.sources;
  arguments.insert(arguments.end(), lowering.group.results.begin(), lowering.group.results.end());
  const auto sizeOf = [](Value value) { return elementCount(value->shape()).bounds().max; };
  const int64_t largest = sizeOf(*std::ranges::max_element(arguments, {}, sizeOf));
  int bytes = 1;
  for (kernel::ArrayId array = 0; array < std::ssize(arguments); ++array) {
    if (sizeOf(arguments[array]) < largest / 4) continue;
    bytes = std::max(bytes, bytesOf(lowering.b.array(array).dtype));
  }
  int lanes = kVectorBytes / bytes;
  while (!isMultipleOf(count, lanes)) lanes /= 2;
  return lanes;
}

void dealToThreads(Builder& b, int threads, int64_t rows, int64_t columns,
                   const std::function<void(Expr iteration, Expr row, Expr column)>& body,
                   kernel::LoopKind kind) {
  const auto iterate = [&](Expr iteration) {
    const Expr item = iteration * threads + b.thread();
    b.when(less(item, rows * columns),
           [&] { body(iteration, floorDiv(item, columns), mod(item, columns)); });
  };
  b.loop("iteration", tilesIn(rows * columns, threads), iterate, kind);
}

ArrayId declareFilled(Builder& b, const std::string& name, const Scalar& value, int64_t size) {
  const ArrayId array = b.declare(name, kernel::Space::Register, value.dtype, size);
  b.unroll("i", size, [&](Expr i) { b.store({array, i}, b.literal(value, 1)); });
  return array;
}

}  // namespace salicon::cuda
