#include "ir/graph/weights.h"

#include <deque>
#include <set>

namespace salicon {

Value keptConstant(Value value) {
  return isKeptConstant(value) && !value->as<Materialize>()->isFrozen ? value->operands[0] : value;
}

bool isFromWeights(Value value) {
  std::set<Value> seen;
  // Breadth first: depth first would follow a residual stream back through every layer.
  for (std::deque<Value> pending{value}; !pending.empty();) {
    const Value node = pending.front();
    pending.pop_front();
    if (keptConstant(node)->foldable || !seen.insert(node).second) continue;
    if ((!node->as<Map>() && !node->as<View>()) || !isStatic(node->shape()) ||
        !isStatic(expressionsOf(node->op))) {
      return false;
    }
    pending.insert(pending.end(), node->operands.begin(), node->operands.end());
  }
  return true;
}

Value repeatBlocks(Builder& b, Value blocks, int axis, int64_t blockSize, Expr extent) {
  Shape split = blocks->shape();
  split.insert(split.begin() + axis + 1, 1);
  const Value once = b.reshape(blocks, split);
  split[axis + 1] = blockSize;
  Shape joined = blocks->shape();
  joined[axis] = joined[axis] * blockSize;
  return b.slice(b.reshape(b.broadcast(once, split), joined), axis, 0, extent);
}

}  // namespace salicon
