#include <cmath>
#include <utility>

#include "frontend/node/indices.h"
#include "frontend/node/support.h"
#include "frontend/ops/standard/operators.h"

namespace salicon::frontend {
namespace {

/// Operands as a Scatter has them.
struct Scattering {
  Value data;
  Value indices;
  Value updates;
  int axis;

  /// For each element, the sum of `term` over its own value and its updates.
  Value sum(Builder& b, const std::function<Value(Value)>& term) const {
    return b.scatter(term(data), indices, term(updates), {axis, Opcode::Add});
  }
};

/// A sum of F64 that overflows is taken again at a smaller scale.
Value meanOfFloats(Builder& b, const Scattering& scattering, Value count) {
  const auto meanAt = [&](double scale) {
    const auto scaled = [&](Value x) { return b.mul(b.cast(x, DType::F64), scale); };
    return b.div(b.div(scattering.sum(b, scaled), b.cast(count, DType::F64)), scale);
  };
  const Value mean = meanAt(1);
  if (scattering.data->dtype() != DType::F64) return mean;
  return b.select(isFinite(b, mean), mean, meanAt(0x1p-64));
}

/// Long division in two digits of 32 bits, so that no sum overflows. A signed number is first
/// raised by 2^63, and the truncating division then rounds down.
Value meanOfIntegers(Builder& b, const Scattering& scattering, Value count) {
  constexpr double kDigit = 0x1p32;
  const double offset = isSigned(scattering.data->dtype()) ? 0x1p63 : 0;
  const auto digitSum = [&](Opcode opcode) {
    return scattering.sum(
        b, [&](Value x) { return b.map(opcode, b.add(b.cast(x, DType::U64), offset), kDigit); });
  };
  const Value high = digitSum(Opcode::Div);
  const Value carried = b.mul(b.map(Opcode::Rem, {high, count}), kDigit);
  const Value low = b.div(b.add(carried, digitSum(Opcode::Rem)), count);
  return b.sub(b.add(b.mul(b.div(high, count), kDigit), low), offset);
}

/// `distinct` says that without a reduction no index repeats.
Value scatterWithReduction(const OnnxNode& node, Builder& b, const Scattering& scattering,
                           bool distinct) {
  const auto [data, indices, updates, axis] = scattering;
  const std::string name = node.choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
  if (name == "none")
    return b.scatter(data, indices, updates, {.axis = axis, .distinct = distinct});
  const bool isBool = data->dtype() == DType::Bool;
  if (name == "mean") {
    if (isBool) refuse("booleans have no mean");
    const Value count = scattering.sum(
        b, [&](Value x) { return b.broadcast(b.scalar(DType::U64, 1), x->shape()); });
    const auto mean = isFloat(data->dtype()) ? meanOfFloats : meanOfIntegers;
    return b.cast(mean(b, scattering, count), data->dtype());
  }
  const Opcode combiner = name == "add"   ? (isBool ? Opcode::Max : Opcode::Add)
                          : name == "mul" ? (isBool ? Opcode::Min : Opcode::Mul)
                          : name == "max" ? Opcode::Max
                                          : Opcode::Min;
  return b.scatter(data, indices, updates, {axis, combiner});
}

Value importScatterElements(const OnnxNode& node, Builder& b) {
  const Value data = node.input(0, 1);
  const Value indices = node.input(1);
  requireLength("the shape of the indices", indices->rank(), data->rank());
  requireLength("the shape of the updates", node.input(2)->rank(), data->rank());
  const int axis = node.axis(data->rank(), 0);
  const Value updates =
      b.conform(node.input(2), indices->shape(), "the extents of indices and updates");
  const Value places = safeIndices(b, indices, data->shape()[axis]);
  return scatterWithReduction(node, b, {data, places, updates, axis}, false);
}

/// The indexed axes are taken as one, and so are the updates' axes that run over the indices.
Value importScatterND(const OnnxNode& node, Builder& b) {
  const Value data = node.input(0, 1);
  const Value indices = node.input(1, 1);
  const int last = indices->rank() - 1;
  const int64_t depth = indices->shape()[last].constant().value_or(-1);
  if (depth < 0 || depth > data->rank()) {
    refuse("indices of {} do not suit data of {}", toString(indices->shape()),
           toString(data->shape()));
  }
  const Shape listed(indices->shape().begin(), indices->shape().end() - 1);
  Shape shape = listed;
  shape.insert(shape.end(), data->shape().begin() + depth, data->shape().end());
  requireLength("the shape of the updates", node.input(2)->rank(), shape.size());
  const Value updates = b.conform(node.input(2), shape, "the extents of updates and their places");

  std::vector<Value> positions(depth);
  for (int axis = 0; axis < depth; ++axis) {
    positions[axis] = safeIndices(b, rowOf(b, indices, last, axis), data->shape()[axis]);
  }
  const Value rows = mergeLeadingAxes(b, data, depth);
  const Value index =
      mergeLeadingAxes(b, b.broadcast(flatIndex(b, positions, data->shape()), listed), last);
  const Scattering ofRows{rows, alignAt(b, index, 0, rows->rank()),
                          mergeLeadingAxes(b, updates, last), 0};
  return b.reshape(scatterWithReduction(node, b, ofRows, true), data->shape());
}

Value importTensorScatter(const OnnxNode& node, Builder& b) {
  const Value cache = node.input(0, 2);
  const int axis = node.axis(cache->rank(), -2);
  if (axis == 0) refuse("its axis is 0, which is the batch");
  requireLength("the shape of the update", node.input(1)->rank(), cache->rank());
  Shape shape = cache->shape();
  const Expr capacity = std::exchange(shape[axis], node.input(1)->shape()[axis]);
  const Value update =
      b.conform(node.input(1), shape, "the other extents of a cache and its update");
  b.require(lessEqual(shape[axis], capacity), "the update is longer than the cache");

  Value places = positionsAlong(b, update, axis);
  const bool wraps = node.choice("mode", {"linear", "circular"}) == "circular";
  if (node.hasInput(2)) {
    const Value starts = b.cast(b.reshape(node.input(2), {shape[0]}), DType::I64);
    places = b.add(places, alignAt(b, starts, 0, cache->rank()));
    if (wraps) places = b.map(Opcode::Rem, {places, b.dimension(capacity)});
    places = checkedIndices(b, places, capacity, "the update does not fit the cache");
  }
  return b.scatter(cache, places, update, {.axis = axis, .distinct = true});
}

}  // namespace

Operators scatterOperators() {
  return {
      {"Scatter", importScatterElements},
      {"ScatterElements", importScatterElements},
      {"ScatterND", importScatterND,
       "The indices' last extent is fixed. Without a reduction, each element that two updates "
       "reach may keep either, from run to run"},
      {"TensorScatter", importTensorScatter},
  };
}

}  // namespace salicon::frontend
