#include "ir/graph/rewrite.h"
#include "passes/lowering/passes.h"

namespace salicon {
namespace {

constexpr int64_t kBlock = 1024;
/// With this many lines there is work for every core, or warp, already.
constexpr int64_t kEnoughLines = 256;

/// Each block is scanned alone, and then gains the total of the blocks before it.
Value scanInBlocks(Builder& b, Value value, const Scan& scan) {
  const int axis = scan.axis;
  const Expr length = value->shape()[axis];
  Shape blocked = value->shape();
  blocked[axis] = 1;
  if (length.bounds().max <= 4 * kBlock || elementCount(blocked).bounds().min >= kEnoughLines) {
    return b.scan(scan.combiner, value, axis);
  }
  const auto padded = [&](Value source, Expr before, Expr after) {
    Pad pad{Shape(source->rank(), 0), Shape(source->rank(), 0),
            identityOf(scan.combiner, source->dtype())};
    pad.before[axis] = before;
    pad.after[axis] = after;
    return b.view(source, pad);
  };
  const Expr blocks = ceilDiv(length, kBlock);
  // A short run has one block, of its own length.
  const Expr block = max(min(kBlock, length), 1);
  blocked[axis] = blocks;
  blocked.insert(blocked.begin() + axis + 1, block);
  const Value whole =
      padded(b.cast(value, computeType(value->dtype())), 0, blocks * block - length);
  const Value local = b.scan(scan.combiner, b.reshape(whole, blocked), axis + 1);
  const Value totals = scanInBlocks(b, b.slice(local, axis + 1, block - 1, 1), scan);
  const Value earlier = b.slice(padded(totals, 1, 0), axis, 0, blocks);
  const Value joined = b.reshape(b.map(scan.combiner, {earlier, local}), whole->shape());
  return b.cast(b.slice(joined, axis, 0, length), value->dtype());
}

}  // namespace

/// Cuts a Scan over a few long lines into blocks that are scanned in parallel.
Graph splitScans(const Graph& graph) {
  return rewrite(graph, [](Builder& b, Value node, const std::vector<Value>& operands) -> Value {
    const auto* scan = node->as<Scan>();
    return scan && !node->foldable ? scanInBlocks(b, operands[0], *scan) : nullptr;
  });
}

}  // namespace salicon
