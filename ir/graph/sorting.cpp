// The meaning of Sort and MergeRuns, in primitives whose order of work does not depend on the data.
#include <algorithm>
#include <cmath>

#include "ir/graph/definitions.h"
#include "ir/support/error.h"

namespace salicon {
namespace {

/// Up to here, comparing every pair needs no Loop, and so can be folded.
constexpr int64_t kLongestRanked = 256;

struct Element {
  Value key;
  Value position;
};

Value isSmaller(Builder& b, Value lhs, Value rhs) {
  if (!isFloat(lhs->dtype())) return b.less(lhs, rhs);
  const Value isNumber = b.map(Opcode::Equal, {lhs, lhs});
  return b.map(Opcode::And, {isNumber, b.map(Opcode::Not, {b.map(Opcode::LessEqual, {rhs, lhs})})});
}

/// A strict order, in which no two positions tie.
Value comesBefore(Builder& b, const Element& lhs, const Element& rhs, bool descending) {
  const Value smaller = isSmaller(b, lhs.key, rhs.key);
  const Value larger = isSmaller(b, rhs.key, lhs.key);
  return b.select(b.less(lhs.position, rhs.position),
                  b.map(Opcode::Not, {descending ? smaller : larger}),
                  descending ? larger : smaller);
}

/// An element's place is the number of others that come before it.
Value byRanks(Builder& b, Value lines, bool descending) {
  const auto [count, length] = std::pair(lines->shape()[0], lines->shape()[1]);
  const Value positions = b.iota(length);
  const Element own{b.reshape(lines, {count, length, 1}), b.reshape(positions, {length, 1})};
  const Element other{b.reshape(lines, {count, 1, length}), positions};
  const Value ranks =
      b.reduce(Opcode::Add, b.cast(comesBefore(b, other, own, descending), DType::I32), {2});
  const Value all = b.broadcast(positions, lines->shape());
  return b.scatter(all, b.cast(ranks, DType::I64), all, {.axis = 1, .distinct = true});
}

/// A bitonic network in which the lower of each pair takes the element that comes first. So a
/// partner past the end can be left out, and the length need not be a power of two.
Value byNetwork(Builder& b, Value lines, bool descending) {
  const auto [count, length] = std::pair(lines->shape()[0], lines->shape()[1]);
  // In each stage, a place's partner differs from it by these bits.
  std::vector<int64_t> masks;
  Expr stages = 0;
  for (int64_t half = 1; half < length.bounds().max; half *= 2) {
    const int64_t before = std::ssize(masks);
    masks.push_back(2 * half - 1);
    for (int64_t distance = half / 2; distance > 0; distance /= 2) masks.push_back(distance);
    stages = stages + less(half, length) * (std::ssize(masks) - before);
  }
  const Value table = b.constant(Tensor::ofIntegers(DType::I64, {std::ssize(masks)}, masks));
  const Value keys = b.reshape(lines, {count * length});
  const Value firstOfLine = b.reshape(b.iota(count, 0, length), {count, 1});
  const auto stage = [&](Expr index, const Builder::Values& carried) -> Builder::LoopValues {
    const Value place = b.iota(length);
    Value partner = b.map(Opcode::Xor, {place, b.slice(table, 0, index, 1)});
    partner = b.select(b.less(partner, b.dimension(length)), partner, place);
    const auto element = [&](Value at) { return Element{b.gather(keys, at, 0), at}; };
    const Element own = element(carried[0]);
    const Element other = element(b.gather(carried[0], partner, 1));
    const Value swaps =
        b.map(Opcode::Equal, {comesBefore(b, other, own, descending), b.less(place, partner)});
    return {{b.select(swaps, other.position, own.position)}};
  };
  const Value sorted = b.loop(stages, {b.add(firstOfLine, b.iota(length))}, stage).carried[0];
  return b.sub(sorted, firstOfLine);
}

}  // namespace

Value define(Builder& b, const Sort& sort, const std::vector<Value>& operands) {
  const Value keys = operands.at(0);
  if (sort.axis < 0 || sort.axis >= keys->rank()) {
    refuse("axis {} is out of range for rank {}", sort.axis, keys->rank());
  }
  const Axes order = movingAxis(keys->rank(), sort.axis, keys->rank() - 1);
  const Value moved = b.permute(keys, order);
  const Expr length = moved->shape().back();
  const Value lines =
      b.reshape(moved, {elementCount(std::span(moved->shape()).first(keys->rank() - 1)), length});
  const Value positions = length.bounds().max <= kLongestRanked
                              ? byRanks(b, lines, sort.descending)
                              : byNetwork(b, lines, sort.descending);
  const Value all = b.permute(b.reshape(positions, moved->shape()), inversePermutation(order));
  return b.slice(all, sort.axis, 0, sort.count.value_or(length));
}

/// Whatever order the positions had, each pair of runs ends as a Sort of its keys would leave it.
Value define(Builder& b, const MergeRuns& merge, const std::vector<Value>& operands) {
  const Value keys = operands.at(0);
  if (keys->rank() != 2 || operands.at(1)->shape() != keys->shape() || merge.run < 1) {
    refuse("these are not runs of positions among keys");
  }
  return b.cast(sortedInRuns(b, keys, 2 * merge.run, merge.descending), operands[1]->dtype());
}

Value sortedInRuns(Builder& b, Value keys, int64_t run, bool descending) {
  const auto [lines, length] = std::pair(keys->shape()[0], keys->shape()[1]);
  const Expr runs = ceilDiv(length, run);
  // What fills the last run sorts no earlier than any key, and so stays behind them all.
  if (keys->dtype() == DType::Bool) keys = b.cast(keys, DType::U8);
  const DType dtype = keys->dtype();
  const Scalar last = isFloat(dtype) && !descending
                          ? Scalar::of(dtype, NAN)
                          : identityOf(descending ? Opcode::Max : Opcode::Min, dtype);
  const Value padded = b.view(keys, Pad{{0, 0}, {0, runs * run - length}, last});
  const Value within = b.composite(Sort{2, descending}, {b.reshape(padded, {lines, runs, run})});
  const Value positions = b.add(within, b.reshape(b.iota(runs, 0, run), {runs, 1}));
  return b.slice(b.reshape(positions, padded->shape()), 1, 0, length);
}

}  // namespace salicon
