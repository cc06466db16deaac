#include "ir/graph/builder.h"

#include <algorithm>

#include "ir/graph/coded_types.h"
#include "ir/support/error.h"
#include "ir/support/overloaded.h"
#include "ir/types/limits.h"

namespace salicon {
namespace {

void checkAxis(int axis, int rank) {
  if (axis < 0 || axis >= rank) refuse("axis {} is out of range for rank {}", axis, rank);
}

void checkSameType(Value lhs, Value rhs) {
  if (lhs->dtype() != rhs->dtype()) {
    refuse("the operands' types differ: {} and {}", toString(lhs->type), toString(rhs->type));
  }
}

void checkDomain(Opcode opcode, DType dtype) {
  const OpcodeInfo& info = infoOf(opcode);
  if (!contains(info.domain, dtype)) refuse("{} does not take {}", info.name, toString(dtype));
}

Shape withLeadingOnes(Shape shape, size_t rank) {
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return shape;
}

}  // namespace

Value Builder::append(Op op, std::vector<Value> operands, TensorType type) {
  // The importer checks the other shapes, once it has asked for the bounds that they lack.
  if (isStatic(type.shape)) requireCountable(type.shape);
  for (Value& operand : operands) operand = capture(operand);
  return graph().append(std::move(op), std::move(operands), std::move(type), attributes_);
}

Value Builder::copy(Value node, std::vector<Value> operands) {
  return graph().append(node->op, std::move(operands), node->type, node->attributes);
}

void Builder::require(Expr condition, const std::string& message) {
  if (condition == 0) refuse("{}", message);
  if (condition == always()) return;
  const Origin& origin = attributes_.origin;
  graph().addShapeGuard(
      {condition, origin.op.empty() ? message : toString(origin) + ": " + message});
}

void Builder::requireEqual(Expr lhs, Expr rhs, std::string_view what) {
  if (lhs == rhs) return;
  require(equal(lhs, rhs),
          fmt::format("{} must be equal, and are {} and {}", what, toString(lhs), toString(rhs)));
}

Value Builder::padAxis(Value value, int axis, Expr before, Expr after) {
  Shape befores(value->rank(), 0);
  Shape afters(value->rank(), 0);
  befores[axis] = before;
  afters[axis] = after;
  return pad(value, befores, afters);
}

Value Builder::conform(Value value, const Shape& shape, std::string_view what) {
  for (int axis = 0; axis < value->rank(); ++axis) {
    requireEqual(shape[axis], value->shape()[axis], what);
    if (shape[axis] != value->shape()[axis]) value = slice(value, axis, 0, shape[axis]);
  }
  return value;
}

Value Builder::input(std::string name, TensorType type) {
  for (Expr extent : type.shape) {
    for (Expr symbol : extent.symbols()) symbolUses_.emplace(symbol.name(), 1);
  }
  return append(Input{std::move(name)}, {}, std::move(type));
}

Value Builder::variable(std::string name, const Tensor& initial) {
  return append(Input{.name = std::move(name),
                      .isVariable = true,
                      .initial = std::make_shared<Tensor>(initial)},
                {}, initial.type());
}

Value Builder::variable(std::string name, TensorType type) {
  return append(Input{.name = std::move(name), .isVariable = true}, {}, std::move(type));
}

Value Builder::constant(Constant constant) {
  TensorType type = constant.tensor.type();
  return append(std::move(constant), {}, std::move(type));
}

std::vector<Value> Builder::custom(Custom call, const std::vector<Value>& operands) {
  std::vector<Value> outputs;
  for (call.output = 0; call.output < std::ssize(call.outputs); ++call.output)
    outputs.push_back(append(call, operands, call.outputs[call.output]));
  return outputs;
}

Value Builder::scalar(DType dtype, double value) {
  return constant(Tensor::of(Scalar::of(dtype, value)));
}

Value Builder::iota(Expr count, Expr start, Expr step) {
  return append(Iota{0, start, step}, {}, {DType::I64, {count}});
}

Value Builder::dimension(Expr expr) { return append(Iota{0, expr, 0}, {}, {DType::I64, {}}); }

Shape Builder::broadcastShape(const Shape& lhs, const Shape& rhs) {
  const size_t rank = std::max(lhs.size(), rhs.size());
  Shape shape = withLeadingOnes(lhs, rank);
  const Shape other = withLeadingOnes(rhs, rank);
  for (size_t axis = 0; axis < rank; ++axis) {
    if (other[axis] == 1) continue;
    if (shape[axis] != 1 && equal(shape[axis], other[axis]) == 0) {
      refuse("shapes {} and {} cannot be broadcast together", toString(lhs), toString(rhs));
    }
    if (shape[axis] == 1 || other[axis].isConstant()) shape[axis] = other[axis];
  }
  return shape;
}

Value Builder::map(Opcode opcode, std::vector<Value> operands) {
  const OpcodeInfo& info = infoOf(opcode);
  expect(opcode != Opcode::Cast && opcode != Opcode::Bitcast && std::ssize(operands) == info.arity,
         "a Map has wrong operands");
  const bool selects = opcode == Opcode::Select;
  if (selects && operands[0]->dtype() != DType::Bool) {
    refuse("a condition must be bool, and is {}", toString(operands[0]->dtype()));
  }
  const DType dtype = operands.back()->dtype();
  checkDomain(opcode, dtype);
  for (size_t i = selects ? 1 : 0; i < operands.size(); ++i) {
    checkSameType(operands[i], operands.back());
  }
  Shape shape;
  for (Value operand : operands) shape = broadcastShape(shape, operand->shape());
  for (Value& operand : operands) operand = broadcast(operand, shape);
  return append(Map{opcode}, std::move(operands), {info.compares ? DType::Bool : dtype, shape});
}

Value Builder::map(Opcode opcode, Value lhs, double rhs) {
  return map(opcode, {lhs, scalar(lhs->dtype(), rhs)});
}

Value Builder::map(Opcode opcode, double lhs, Value rhs) {
  return map(opcode, {scalar(rhs->dtype(), lhs), rhs});
}

Value Builder::cast(Value value, DType dtype) {
  if (value->dtype() == dtype) return value;
  const bool isPrimitive = (hasCasts(dtype) && value->dtype() == DType::F32) ||
                           (hasCasts(value->dtype()) && dtype == DType::F32);
  if (!isPrimitive && isCoded(dtype)) return encode(*this, value, dtype);
  if (!isPrimitive && isCoded(value->dtype())) return cast(decode(*this, value), dtype);
  return append(Map{Opcode::Cast}, {value}, {dtype, value->shape()});
}

Value Builder::bitcast(Value value, DType dtype) {
  expect(bytesOf(value->dtype()) == bytesOf(dtype), "a bitcast changes the size of an element");
  if (value->dtype() == dtype) return value;
  if (value->dtype() == DType::Bool) return bitcast(cast(value, DType::U8), dtype);
  if (dtype == DType::Bool) return cast(bitcast(value, DType::U8), dtype);
  return append(Map{Opcode::Bitcast}, {value}, {dtype, value->shape()});
}

Value Builder::mapLike(Value node, std::vector<Value> operands) {
  if (node->isMap(Opcode::Cast)) return cast(operands.at(0), node->dtype());
  if (node->isMap(Opcode::Bitcast)) return bitcast(operands.at(0), node->dtype());
  return map(node->as<Map>()->opcode, std::move(operands));
}

Value Builder::view(Value value, ViewStep step) {
  const Shape& source = value->shape();
  const auto notNegative = [&](Expr extent) {
    require(lessEqual(0, extent), fmt::format("an extent of {} is negative", toString(extent)));
    if (extent.isConstant()) requireCountable({extent});
  };
  // Each case checks the step, and says whether it leaves every element in place.
  const bool changesNothing = std::visit(
      Overloaded{
          [&](const Reshape& reshape) {
            std::ranges::for_each(reshape.shape, notNegative);
            require(equal(elementCount(source), elementCount(reshape.shape)),
                    fmt::format("{} cannot be reshaped to {}", toString(source),
                                toString(reshape.shape)));
            return reshape.shape == source;
          },
          [&](const Permute& permute) {
            const Axes identity = allAxes(value->rank());
            if (!std::ranges::is_permutation(permute.order, identity)) {
              refuse("the order of axes is not a permutation of {} axes", value->rank());
            }
            return permute.order == identity;
          },
          [&](const Slice& slice) {
            checkAxis(slice.axis, value->rank());
            notNegative(slice.count);
            return slice.start == 0 && slice.step == 1 && slice.count == source[slice.axis];
          },
          [&](const Pad& pad) {
            if (pad.before.size() != source.size() || pad.after.size() != source.size()) {
              refuse("the padding does not match rank {}", source.size());
            }
            std::ranges::for_each(pad.before, notNegative);
            std::ranges::for_each(pad.after, notNegative);
            return resultShape(pad, source) == source;
          },
          [&](const Broadcast& broadcast) {
            expect(broadcast.shape.size() == source.size(), "a Broadcast changes the rank");
            std::ranges::for_each(broadcast.shape, notNegative);
            return broadcast.shape == source;
          },
          [&](const Window& window) {
            checkAxis(window.axis, value->rank());
            if (window.size < 1 || window.stride < 1 || window.dilation < 1) {
              refuse("a window's size, stride and dilation must be positive");
            }
            requireCountable({window.size, window.dilation});
            requireModest(window.stride, "a window's stride");
            requireModest(window.dilation, "a window's dilation");
            require(lessEqual(0, resultShape(window, source)[window.axis]),
                    fmt::format("a window of {} does not fit an extent of {}", window.size,
                                toString(source[window.axis])));
            return false;
          },
      },
      step);
  if (changesNothing) return value;
  Shape shape = resultShape(step, source);
  return append(View{std::move(step)}, {value}, {value->dtype(), std::move(shape)});
}

Value Builder::pad(Value value, std::vector<Expr> before, std::vector<Expr> after, double fill) {
  return view(value, Pad{std::move(before), std::move(after), Scalar::of(value->dtype(), fill)});
}

Value Builder::broadcast(Value value, const Shape& shape) {
  if (value->shape().size() > shape.size()) {
    refuse("{} cannot be broadcast to {}", toString(value->shape()), toString(shape));
  }
  value = reshape(value, withLeadingOnes(value->shape(), shape.size()));
  Shape kept = shape;
  for (int axis = 0; axis < value->rank(); ++axis) {
    if (value->shape()[axis] == 1) kept[axis] = 1;
  }
  return view(conform(value, kept, "broadcast extents"), Broadcast{shape});
}

Value Builder::concat(std::vector<Value> pieces, int axis) {
  if (pieces.empty()) refuse("there is nothing to concatenate");
  const Value first = pieces[0];
  checkAxis(axis, first->rank());
  Shape shape = first->shape();
  Expr total = 0;
  for (Value& piece : pieces) {
    checkSameType(first, piece);
    if (piece->rank() != first->rank()) {
      refuse("{} and {} differ in rank", toString(first->shape()), toString(piece->shape()));
    }
    shape[axis] = piece->shape()[axis];
    piece = conform(piece, shape, "the other extents of concatenated tensors");
    total = total + shape[axis];
  }
  shape[axis] = total;
  std::erase_if(pieces, [&](Value piece) { return piece->shape()[axis] == 0; });
  if (pieces.size() <= 1) return pieces.empty() ? first : pieces[0];
  return append(Concat{axis}, std::move(pieces), {first->dtype(), std::move(shape)});
}

Value Builder::gather(Value data, Value indices, int axis) {
  checkAxis(axis, data->rank());
  expect(indices->dtype() == DType::I64, "a Gather's indices are not I64");
  Shape shape = data->shape();
  shape.insert(shape.erase(shape.begin() + axis), indices->shape().begin(), indices->shape().end());
  return append(Gather{axis}, {data, indices}, {data->dtype(), std::move(shape)});
}

Value Builder::scatter(Value data, Value indices, Value updates, const Scatter& how) {
  checkAxis(how.axis, data->rank());
  checkSameType(data, updates);
  expect(indices->dtype() == DType::I64, "a Scatter's indices are not I64");
  if (updates->rank() != data->rank()) {
    refuse("{} and {} differ in rank", toString(data->shape()), toString(updates->shape()));
  }
  if (how.combiner) checkDomain(*how.combiner, data->dtype());
  for (int axis = 0; axis < data->rank(); ++axis) {
    if (axis == how.axis) continue;
    require(lessEqual(updates->shape()[axis], data->shape()[axis]),
            fmt::format("updates of {} do not fit data of {}", toString(updates->shape()),
                        toString(data->shape())));
  }
  return append(how, {data, broadcast(indices, updates->shape()), updates}, data->type);
}

Value Builder::check(Value condition, Value value, std::string message) {
  expect(condition->dtype() == DType::Bool, "a Check's condition is not Bool");
  return append(Check{std::move(message)}, {broadcast(condition, value->shape()), value},
                value->type);
}

Value Builder::reduce(Opcode combiner, Value value, Axes axes, bool keepAxes) {
  checkDomain(combiner, value->dtype());
  for (int axis : axes) checkAxis(axis, value->rank());
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  Shape dropped;
  Shape kept;
  for (int axis = 0; axis < value->rank(); ++axis) {
    kept.push_back(contains(axes, axis) ? 1 : value->shape()[axis]);
    if (!contains(axes, axis)) dropped.push_back(value->shape()[axis]);
  }
  if (kept != value->shape()) {
    value = append(Reduce{combiner, std::move(axes), computeType(value->dtype())}, {value},
                   {value->dtype(), dropped});
  }
  return reshape(value, keepAxes ? kept : dropped);
}

Value Builder::mean(Value value, const Axes& axes, bool keepAxes) {
  // The sum and the count can both be beyond a narrow float where the mean is not.
  const DType wide = computeType(value->dtype());
  const Value sum = reduce(Opcode::Add, cast(value, wide), axes, keepAxes);
  const Value count = cast(dimension(elementCount(pick(value->shape(), axes))), wide);
  return cast(div(sum, count), value->dtype());
}

Value Builder::scan(Opcode combiner, Value value, int axis) {
  checkDomain(combiner, value->dtype());
  checkAxis(axis, value->rank());
  if (value->shape()[axis].bounds().max <= 1) return value;
  return append(Scan{combiner, axis}, {value}, value->type);
}

Value Builder::contract(Value lhs, Axes lhsLabels, Value rhs, Axes rhsLabels, int resultRank) {
  checkSameType(lhs, rhs);
  if (lhs->dtype() == DType::Bool) refuse("bool tensors cannot be multiplied");
  expect(std::ssize(lhsLabels) == lhs->rank() && std::ssize(rhsLabels) == rhs->rank(),
         "a Contract's labels do not match its operands");
  const auto extentOf = [&](int label) {
    const auto onLeft = std::ranges::find(lhsLabels, label);
    if (onLeft != lhsLabels.end()) return lhs->shape()[onLeft - lhsLabels.begin()];
    expect(contains(rhsLabels, label), "a Contract's result has an axis of neither operand");
    return rhs->shape()[std::ranges::find(rhsLabels, label) - rhsLabels.begin()];
  };
  Shape shape;
  Shape rhsShape;
  for (int label = 0; label < resultRank; ++label) shape.push_back(extentOf(label));
  for (int label : rhsLabels) rhsShape.push_back(extentOf(label));
  rhs = conform(rhs, rhsShape, "the extents that a product joins");
  const DType dtype = lhs->dtype();
  const DType original = originalType(lhs);
  const DType factor = isNarrowFloat(original) && original == originalType(rhs) ? original : dtype;
  return append(Contract{std::move(lhsLabels), std::move(rhsLabels), computeType(dtype), factor},
                {lhs, rhs}, {dtype, std::move(shape)});
}

Value Builder::matmul(Value lhs, Value rhs) {
  if (lhs->rank() == 0 || rhs->rank() == 0) refuse("a matrix product does not take a scalar");
  const auto batchOf = [](Value operand) {
    return Shape(operand->shape().begin(), operand->shape().end() - std::min(operand->rank(), 2));
  };
  const int batchRank = static_cast<int>(broadcastShape(batchOf(lhs), batchOf(rhs)).size());
  const Shape lhsBatch = withLeadingOnes(batchOf(lhs), batchRank);
  const Shape rhsBatch = withLeadingOnes(batchOf(rhs), batchRank);

  // An operand is not labelled with a batch axis that it is broadcast along.
  Axes lhsLabels;
  Axes rhsLabels;
  for (int axis = 0; axis < batchRank; ++axis) {
    if (lhsBatch[axis] != 1 || rhsBatch[axis] == 1) lhsLabels.push_back(axis);
    if (rhsBatch[axis] != 1) rhsLabels.push_back(axis);
  }
  const auto squeezed = [&](Value operand, const Shape& batch, const Axes& labels) {
    Shape shape = pick(batch, labels);
    shape.insert(shape.end(), operand->shape().begin() + batchOf(operand).size(),
                 operand->shape().end());
    return reshape(operand, std::move(shape));
  };
  const Value left = squeezed(lhs, lhsBatch, lhsLabels);
  const Value right = squeezed(rhs, rhsBatch, rhsLabels);

  int rank = batchRank;
  if (lhs->rank() > 1) lhsLabels.push_back(rank++);
  const int depth = rank + (rhs->rank() > 1 ? 1 : 0);
  lhsLabels.push_back(depth);
  rhsLabels.push_back(depth);
  if (rhs->rank() > 1) rhsLabels.push_back(rank++);
  return contract(left, std::move(lhsLabels), right, std::move(rhsLabels), rank);
}

Value Builder::materialize(Value value) { return append(Materialize{}, {value}, value->type); }

}  // namespace salicon
