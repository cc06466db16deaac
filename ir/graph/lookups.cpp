// The meaning of the composites that find positions by data.
#include <bit>

#include "ir/graph/definitions.h"
#include "ir/graph/indexing.h"
#include "ir/support/error.h"

namespace salicon {

/// Each step settles one bit of the count, from the highest.
Value define(Builder& b, const SearchSorted& /*search*/, const std::vector<Value>& operands) {
  const Value sorted = operands.at(0);
  const Value values = operands.at(1);
  if (sorted->rank() != 2 || values->rank() != 2) refuse("a search needs two matrices");
  const Expr length = sorted->shape()[1];
  b.require(less(0, length), "there is nothing to search");
  Value count = b.broadcast(b.dimension(0), values->shape());
  for (auto step = std::bit_floor<uint64_t>(length.bounds().max); step > 0; step /= 2) {
    const Value more = b.min(b.add(count, static_cast<double>(step)), b.dimension(length));
    const Value last = takeAlong(b, sorted, b.sub(more, 1.0), 1);
    count = b.select(b.map(Opcode::LessEqual, {last, values}), more, count);
  }
  return count;
}

Value runningCount(Builder& b, Value condition) {
  const DType counter = condition->shape()[0].bounds().max <= INT32_MAX ? DType::I32 : DType::I64;
  return b.cast(b.scan(Opcode::Add, b.cast(condition, counter), 0), DType::I64);
}

Value define(Builder& b, const NonZero& nonZero, const std::vector<Value>& operands) {
  const Value condition = operands.at(0);
  if (condition->rank() != 1) refuse("{} is not a vector", toString(condition->type));
  const Expr length = condition->shape()[0];
  const Value sofar = runningCount(b, condition);
  const Value places = b.select(condition, b.sub(sofar, 1.0), b.dimension(-1));
  return b.scatter(b.broadcast(b.dimension(0), {nonZero.count}), places, b.iota(length),
                   {.distinct = true});
}

/// All the trees of all the samples descend together.
Value define(Builder& b, const TreeLookup& lookup, const std::vector<Value>& operands) {
  if (operands.size() != TreeLookup::kOperands) refuse("these are not samples and trees");
  const auto at = [&](int table, Value indices) {
    return b.gather(operands[table], b.cast(indices, DType::I64), 0);
  };
  const Value samples = operands[TreeLookup::kSamples];
  const auto step = [&](Expr /*iteration*/, const Builder::Values& carried) -> Builder::LoopValues {
    const Value node = carried[0];
    const Value x = takeAlong(b, samples, b.cast(at(TreeLookup::kFeatures, node), DType::I64), 1);
    const Value threshold = at(TreeLookup::kThresholds, node);
    const Value isAtMost = b.cast(b.map(Opcode::LessEqual, {x, threshold}), DType::I32);
    const Value isAtLeast = b.cast(b.map(Opcode::LessEqual, {threshold, x}), DType::I32);
    const Value outcome = b.add(isAtMost, b.mul(isAtLeast, 2.0));
    return {{at(TreeLookup::kChildren, b.add(b.mul(node, 4.0), outcome))}};
  };
  const Value roots = operands[TreeLookup::kRoots];
  const Value start = b.broadcast(roots, {samples->shape().at(0), roots->shape().at(0)});
  return at(TreeLookup::kValues, b.loop(lookup.depth, {start}, step).carried[0]);
}

}  // namespace salicon
