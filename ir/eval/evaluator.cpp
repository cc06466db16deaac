#include "ir/eval/evaluator.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "ir/eval/kernels.h"
#include "ir/graph/builder.h"
#include "ir/graph/coded_types.h"
#include "ir/graph/parameters.h"
#include "ir/graph/weight_guards.h"
#include "ir/support/error.h"
#include "ir/support/overloaded.h"
#include "ir/types/limits.h"

namespace salicon {
namespace evaluator {
namespace {

/// A value's elements, and how many more times they will be read.
struct Slot {
  /// One, unless the value is an If or a Loop.
  std::vector<Array> arrays;
  int reads = 0;
};

using Slots = std::unordered_map<Value, Slot>;

/// The nodes that `results` depend on, in the graph's order. Counts the reads of each.
std::vector<Value> schedule(const std::vector<Value>& results, Slots& slots) {
  std::vector<Value> order;
  for (std::vector<Value> pending = results; !pending.empty();) {
    const Value value = pending.back();
    pending.pop_back();
    if (slots[value].reads++ > 0) continue;
    order.push_back(value);
    pending.insert(pending.end(), value->operands.begin(), value->operands.end());
  }
  std::ranges::sort(order, {}, &Node::id);
  return order;
}

/// A view costs nothing, however large, until it is padded, computed with or returned.
void requireModestFold(Value result) {
  Slots slots;
  const std::vector<Value> nodes = schedule({result}, slots);
  int64_t weights = 0;
  for (Value node : nodes) weights += node->as<Constant>() ? maxBytes(node->type) : 0;
  const auto require = [&](Value value) {
    if (isModestConstant(maxBytes(value->type), weights)) return;
    throw Error(ErrorCode::SizeLimit, "{} makes a constant of {}, and the limit on one is {} bytes",
                toString(value->origin()), toString(value->type), limits().foldedBytes)
        .withNode(value->origin().op, value->origin().name);
  };
  for (Value node : nodes) {
    if (node->as<View>() && !node->asView<Pad>()) continue;
    std::ranges::for_each(node->operands, require);
    require(node);
  }
  require(result);
}

bool allTrue(const Array& conditions) {
  const Tensor tensor = conditions.toTensor(DType::Bool);
  return std::count(tensor.data(), tensor.data() + tensor.size(), std::byte{0}) == 0;
}

/// An array may be narrower than its value's type under Arithmetic::Float64: every kernel widens
/// as it reads, so weights are never copied only to widen them.
class Evaluator {
 public:
  explicit Evaluator(Arithmetic arithmetic, Watcher watch = {})
      : arithmetic_(arithmetic), watch_(std::move(watch)) {}

  /// Takes the values of dimensions from a tensor that is given for `input`.
  void bind(Value input, const Tensor& tensor) {
    const std::string& name = input->as<Input>()->name;
    const auto mismatch = [&](const std::string& detail) {
      refuse("input '{}' is {}, but the model takes {}{}", name, toString(tensor.type()),
             toString(input->type), detail);
    };
    if (tensor.dtype() != input->dtype() || tensor.extents().size() != input->shape().size()) {
      mismatch("");
    }
    for (int axis = 0; axis < input->rank(); ++axis) {
      const Expr extent = input->shape()[axis];
      const int64_t given = tensor.extents()[axis];
      if (extent.isConstant()) {
        if (extent.value() != given) mismatch("");
        continue;
      }
      const auto [lowest, highest] = extent.bounds();
      if (given < lowest || given > highest) {
        mismatch(fmt::format(" with {} in {}..{}", extent.name(), lowest, highest));
      }
      const int64_t bound = dimensions_.emplace(extent, given).first->second;
      if (bound != given) mismatch(fmt::format(" with {} = {}", extent.name(), bound));
    }
  }

  int64_t valueOf(Expr expr) const {
    if (expr.isConstant()) return expr.value();
    return substitute(expr, [&](Expr symbol) { return Expr(dimensions_.at(symbol)); }).value();
  }

  DType dtypeOf(Value value) const {
    return arithmetic_ == Arithmetic::Float64 && isFloat(value->dtype()) ? DType::F64
                                                                         : value->dtype();
  }

  std::vector<Array> run(const Graph& graph, std::span<const Array> arguments) {
    check(graph.shapeGuardsAfter(nullptr));
    std::vector<Value> results;
    for (const Output& output : graph.outputs()) results.push_back(output.value);
    std::ranges::copy_if(graph.nodes(), std::back_inserter(results), &Node::as<BindDim>);
    Slots slots;
    for (size_t i = 0; i < arguments.size(); ++i) slots[graph.inputs()[i]].arrays = {arguments[i]};
    std::vector<Array> arrays = run(results, std::move(slots), &graph);
    arrays.resize(graph.outputs().size());
    return arrays;
  }

  /// `slots` holds the inputs. A foldable value has none, and needs no graph.
  std::vector<Array> run(const std::vector<Value>& results, Slots slots = {},
                         const Graph* graph = nullptr) {
    const auto read = [&](const std::vector<Value>& values) {
      std::vector<Array> arrays;
      for (Value value : values) {
        Slot& slot = slots[value];
        arrays.insert(arrays.end(), slot.arrays.begin(), slot.arrays.end());
        if (--slot.reads == 0) slot.arrays.clear();
      }
      return arrays;
    };
    for (Value node : schedule(results, slots)) {
      if (node->as<Input>()) continue;
      const std::vector<Array> operands = read(node->operands);
      if (const auto* branch = node->as<If>()) {
        const bool holds = valueOf(branch->condition) != 0;
        slots[node].arrays = run(holds ? *branch->ifTrue : *branch->ifFalse, operands);
      } else if (node->as<Loop>()) {
        slots[node].arrays = loop(node, operands);
      } else {
        slots[node].arrays = {compute(node, operands)};
        if (watch_) announce(node, slots[node].arrays.front());
      }
      if (node->as<BindDim>()) check(graph->shapeGuardsAfter(node));
    }
    return read(results);
  }

 private:
  void announce(Value node, const Array& array) const {
    const auto ifBound = [&](Expr expr) {
      const auto isBound = [&](Expr symbol) { return dimensions_.contains(symbol); };
      return std::ranges::all_of(expr.symbols(), isBound) ? std::optional(valueOf(expr))
                                                          : std::nullopt;
    };
    watch_({node, [&] { return array.toTensor(dtypeOf(node)); }, ifBound});
  }

  void check(const std::vector<ShapeGuard>& shapeGuards) const {
    for (const ShapeGuard& shapeGuard : shapeGuards) {
      if (valueOf(shapeGuard.condition) == 0)
        refuse(ErrorCode::RunFailed, "{}", shapeGuard.message);
    }
  }

  std::vector<Array> loop(Value node, std::vector<Array> inputs) {
    const Loop& op = *node->as<Loop>();
    const std::vector<Output>& outputs = op.body->outputs();
    std::vector<Array> results(outputs.size());
    for (int i = 0; i < std::ssize(outputs); ++i) {
      if (outputs[i].replaces) continue;
      results[i] = allocate(dtypeOf(outputs[i].value), valuesOf(resultType(node, i).shape));
      copy(Array(Tensor::of(Scalar{})).broadcast(results[i].extents), results[i]);
    }
    for (int64_t iteration = 0; iteration < valueOf(op.tripCount); ++iteration) {
      if (op.condition && !allTrue(inputs[*op.condition])) break;
      dimensions_[op.index] = iteration;
      const std::vector<Array> next = run(*op.body, inputs);
      for (size_t i = 0; i < outputs.size(); ++i) {
        if (outputs[i].replaces) {
          inputs[*outputs[i].replaces] = next[i];
        } else {
          const Array row = results[i].sliced(0, iteration, 1);
          copy(next[i].reshaped(row.extents), row);
        }
      }
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i].replaces) results[i] = inputs[*outputs[i].replaces];
    }
    return results;
  }

  void bindDim(Expr symbol, const Array& scalar) {
    const int64_t value = scalar.toTensor(DType::I64).at(0).integer;
    const auto [lowest, highest] = symbol.bounds();
    if (value < lowest || value > highest) {
      refuse("{} is {}, outside its bounds of {}..{}", symbol.name(), value, lowest, highest);
    }
    dimensions_[symbol] = value;
  }

  Extents valuesOf(const std::vector<Expr>& exprs) const {
    Extents values;
    for (Expr expr : exprs) values.push_back(valueOf(expr));
    return values;
  }

  Array compute(Value node, const std::vector<Array>& operands) {
    const DType dtype = dtypeOf(node);
    const Extents extents = valuesOf(node->shape());
    return std::visit(
        Overloaded{
            [&](const Constant& op) { return Array(op.tensor); },
            [&](const Iota& op) { return iota(op, extents); },
            [&](const Map& op) {
              if (isCodedCast(node)) return castCoded(node, operands[0]);
              if (op.opcode != Opcode::Bitcast) return map(op.opcode, operands, dtype);
              return Array(
                  operands[0].toTensor(node->operands[0]->dtype()).reinterpreted(node->dtype()));
            },
            [&](const View& op) { return view(op.step, operands[0], dtype, extents); },
            [&](const Concat& op) { return concat(operands, op.axis, dtype, extents); },
            [&](const Gather& op) { return gather(operands[0], operands[1], op.axis, extents); },
            [&](const Check& op) {
              if (allTrue(operands[0])) return operands[1];
              if (node->origin().op.empty()) refuse("{}", op.message);
              throw Error(ErrorCode::ModelRefused, "{}: {}", toString(node->origin()), op.message)
                  .withNode(node->origin().op, node->origin().name);
            },
            [&](const Reduce& op) { return reduce(op, operands[0], dtype, extents); },
            [&](const Contract& op) {
              return contract(op, operands[0], operands[1], dtype, extents);
            },
            [&](const Materialize&) { return operands[0]; },
            [&](const Scan& op) { return scan(op, operands[0], dtype); },
            [&](const Scatter& op) {
              return scatter(op, operands[0], operands[1], operands[2], dtype);
            },
            [&](const BindDim& op) {
              bindDim(op.symbol, operands[0]);
              return operands[0];
            },
            [&](const Result& op) { return operands[op.index]; },
            [&](const Composite& op) { return run(*op.body, operands)[0]; },
            [&](const Custom&) -> Array {
              refuse(ErrorCode::UnsupportedOperator,
                     "{} is a custom operator, which has no reference to compare with",
                     toString(node->origin()));
            },
            [&](const auto&) -> Array { internalError("this node is not one array's formula"); }},
        node->op);
  }

  static Array castCoded(Value node, const Array& operand) {
    Graph graph;
    Builder b(graph);
    const Value from = b.constant(operand.toTensor(node->operands[0]->dtype()));
    return Evaluator(Arithmetic::Typed).run({spellCast(b, from, node->dtype())})[0];
  }

  Array iota(const Iota& op, const Extents& extents) const {
    Extents line(extents.size(), 1);
    if (!extents.empty()) line[op.axis] = extents[op.axis];
    Tensor tensor(DType::I64, line);
    auto* elements = reinterpret_cast<int64_t*>(tensor.mutableData());
    const int64_t start = valueOf(op.start);
    const int64_t step = valueOf(op.step);
    for (int64_t i = 0, count = tensor.size(); i < count; ++i) {
      elements[i] = static_cast<int64_t>(start + static_cast<uint64_t>(i) * step);
    }
    return Array(tensor).broadcast(extents);
  }

  Array view(const ViewStep& kind, const Array& source, DType dtype, const Extents& extents) const {
    return std::visit(
        Overloaded{[&](const Reshape&) { return source.reshaped(extents); },
                   [&](const Permute& step) { return source.permuted(step.order); },
                   [&](const Slice& step) {
                     const int64_t first = valueOf(step.start);
                     const int64_t count = extents[step.axis];
                     const int64_t last = first + (count - 1) * step.step;
                     expect(count == 0 || (std::min(first, last) >= 0 &&
                                           std::max(first, last) < source.extents[step.axis]),
                            "a slice lies within its source");
                     return source.sliced(step.axis, first, count, step.step);
                   },
                   [&](const Pad& step) {
                     return pad(source, valuesOf(step.before), step.fill, dtype, extents);
                   },
                   [&](const Broadcast&) { return source.broadcast(extents); },
                   [&](const Window& step) {
                     Array windows = source.sliced(step.axis, 0, extents[step.axis], step.stride);
                     windows.extents.push_back(step.size);
                     windows.strides.push_back(source.strides[step.axis] * step.dilation);
                     return windows;
                   }},
        kind);
  }

  Arithmetic arithmetic_;
  Watcher watch_;
  std::map<Expr, int64_t, Expr::Order> dimensions_;
};

}  // namespace
}  // namespace evaluator

std::vector<Tensor> evaluate(const Graph& graph, std::span<const Tensor> inputs,
                             Arithmetic arithmetic, const Watcher& watch) {
  if (inputs.size() != graph.inputs().size()) {
    refuse("the model takes {} inputs, but was given {}", graph.inputs().size(), inputs.size());
  }
  evaluator::Evaluator machine(arithmetic, watch);
  for (size_t i = 0; i < inputs.size(); ++i) machine.bind(graph.inputs()[i], inputs[i]);
  const std::vector<evaluator::Array> arguments(inputs.begin(), inputs.end());
  const std::vector<evaluator::Array> arrays = machine.run(graph, arguments);
  std::vector<Tensor> outputs(arrays.size());
  for (size_t i = 0; i < arrays.size(); ++i) {
    outputs[i] = arrays[i].toTensor(machine.dtypeOf(graph.outputs()[i].value));
  }
  return outputs;
}

Tensor fold(Value value) {
  pin(value);
  return foldUnpinned(value);
}

Constant foldedConstant(Value value) { return constantFor(value, foldUnpinned(value)); }

Tensor foldUnpinned(Value value) {
  expect(value->foldable, "only a foldable value can be folded");
  evaluator::requireModestFold(value);
  return evaluator::Evaluator(Arithmetic::Typed).run({value})[0].toTensor(value->dtype());
}

Tensor convert(const Tensor& tensor, DType dtype) {
  Graph graph;
  Builder b(graph);
  return fold(b.cast(b.constant(tensor), dtype));
}

}  // namespace salicon
