#include "frontend/importer/walk.h"

#include <algorithm>

#include "frontend/importer/fork.h"
#include "frontend/importer/unread.h"
#include "frontend/node/malformed.h"
#include "frontend/onnx/node_order.h"
#include "ir/types/limits.h"

namespace salicon::frontend {

const OnnxValue& Scope::find(const std::string& name) const {
  for (const Scope* scope = this; scope; scope = scope->outer) {
    if (auto found = scope->values.find(name); found != scope->values.end()) return found->second;
  }
  throw Malformed("nothing defines '{}'", name);
}

Tensor Walk::take(auto& proto, const Scope& scope) {
  if (!scope.outer && !scope.taken->contains(&proto)) return tensors_.take(proto);
  if (!scope.taken->contains(&proto)) scope.taken->emplace(&proto, tensors_.take(proto));
  return scope.taken->at(&proto);
}

void Walk::define(const std::string& name, const OnnxValue& value, Scope& scope) {
  scope.values[name] = value;
  const auto* tensor = std::get_if<Value>(&value);
  if (tensor && *tensor && !scope.origin) context_.extents.name(*tensor, name);
}

void Walk::defineInitializers(onnx::GraphProto& graph, Scope& scope) {
  const auto define = [&](const std::string& name, auto& proto) {
    const Origin origin{"Initializer", name};
    context_.builder.setOrigin(origin);
    const Tensor tensor = at(origin, [&] { return take(proto, scope); });
    scope.values[name] = scope.outer ? context_.variables.parameter(name, tensor)
                                     : context_.variables.define(name, tensor);
  };
  for (auto& dense : *graph.mutable_initializer()) define(dense.name(), dense);
  for (auto& sparse : *graph.mutable_sparse_initializer()) define(sparse.values().name(), sparse);
}

void Walk::importNodes(Nodes& nodes, const Texts& outputs, Scope& scope) {
  // A graph that is passed to a function as an attribute nests where the survey cannot see it.
  if (!scope.origin && scope.depth > limits().nesting) refuseNesting();
  std::vector<onnx::NodeProto*> order;
  for (int index : executionOrder(nodes)) order.push_back(&nodes[index]);
  const auto isKnownOutside = [this, firstOwn = std::ssize(root_.nodes())](Expr condition) {
    return std::ranges::all_of(condition.symbols(), [&](Expr symbol) {
      const Value binder = root_.binderOf(symbol);
      return binder ? binder->id < firstOwn : std::ranges::count(root_.dimensions(), symbol) > 0;
    });
  };
  for (std::span rest(order); !rest.empty();) {
    const bool forks = tryImport(*rest[0], scope).has_value();
    rest = rest.subspan(
        forks ? importForked(*this, context_, {rest, outputs, isKnownOutside}, scope) : 1);
  }
}

std::optional<Undecided> Walk::tryImport(onnx::NodeProto& node, Scope& scope) {
  try {
    if (scope.origin) {
      importNode(node, *scope.origin, scope);
    } else {
      requireFewEnough(++nodesImported_, "nodes once the loops are unrolled");
      const Origin origin = originOf(node);
      at(origin, [&] { importNode(node, origin, scope); });
    }
  } catch (const Undecided& undecided) {
    return undecided;
  }
  return std::nullopt;
}

void Walk::importNode(onnx::NodeProto& node, const Origin& origin, Scope& scope) {
  OnnxValues inputs;
  for (const std::string& name : node.input()) {
    inputs.push_back(name.empty() ? OnnxValue() : scope.find(name));
  }
  context_.builder.setOrigin(origin);
  const Operator* entry = functions_.findLocal(node) ? nullptr : functions_.findOperator(node);
  OnnxValues results;
  if (entry) {
    const OnnxNode wrapped = wrap(node, origin, std::move(inputs), scope);
    results = entry->import(wrapped, context_.builder).values;
    requireAllRead(entry->name, wrapped);
  } else {
    results = importCall(node, origin, std::move(inputs), scope);
  }

  results.resize(node.output_size());
  for (int index = 0; index < node.output_size(); ++index) {
    if (node.output(index).empty()) continue;
    if (isAbsent(results[index]))
      refuse(ErrorCode::UnsupportedOperator, "output {} is not supported", index);
    if (auto* tensor = std::get_if<Value>(&results[index])) {
      for (Expr extent : (*tensor)->shape()) context_.extents.requireBounded(extent);
      requireWithinLimits((*tensor)->shape());
      *tensor = context_.known.simplify(*tensor);
    }
    define(node.output(index), results[index], scope);
  }
  if (afterNode) afterNode(node, scope);
}

OnnxValues Walk::importCall(const onnx::NodeProto& node, const Origin& origin, OnnxValues arguments,
                            const Scope& scope) {
  std::vector<Value> tensors;
  for (const OnnxValue& argument : arguments) {
    const auto* tensor = std::get_if<Value>(&argument);
    tensors.push_back(tensor ? *tensor : nullptr);
  }
  std::optional<onnx::FunctionProto> body = functions_.instantiate(node, scope.opsets, tensors);
  if (!body)
    refuse(ErrorCode::UnsupportedOperator, "{} is not supported with these inputs and attributes",
           node.op_type());
  Scope inner{opsetsOf(body->opset_import(), scope.opsets)};
  inner.depth = scope.depth + 1;
  if (!functions_.findLocal(node)) inner.origin = origin;
  for (int i = body->input_size(); i < std::ssize(arguments); ++i) {
    if (!isAbsent(arguments[i]))
      refuse(ErrorCode::UnsupportedOperator, "input {} is not supported", i);
  }
  arguments.resize(body->input_size());
  for (int i = 0; i < body->input_size(); ++i) inner.values[body->input(i)] = arguments[i];
  importNodes(*body->mutable_node(), {body->output().begin(), body->output().end()}, inner);

  OnnxValues results;
  for (const std::string& name : body->output()) results.push_back(inner.values[name]);
  return results;
}

OnnxValues Walk::importSubgraph(onnx::GraphProto& graph, const OnnxValues& inputs,
                                const Scope& outer) {
  Scope inner{outer.opsets, &outer, outer.origin, outer.taken, outer.depth + 1};
  defineInitializers(graph, inner);
  if (std::ssize(inputs) > graph.input_size()) {
    refuse("its body has {} inputs, but needs {}", graph.input_size(), inputs.size());
  }
  for (int i = 0; i < std::ssize(inputs); ++i) define(graph.input(i).name(), inputs[i], inner);
  Texts outputs;
  for (const auto& output : graph.output()) outputs.push_back(output.name());
  importNodes(*graph.mutable_node(), outputs, inner);
  OnnxValues results;
  for (const auto& output : graph.output()) {
    results.push_back(inner.find(output.name()));
    if (isAbsent(results.back())) refuse("its body's output '{}' is missing", output.name());
  }
  return results;
}

OnnxNode Walk::wrap(onnx::NodeProto& node, const Origin& origin, OnnxValues inputs,
                    const Scope& scope) {
  OnnxNode::Parts parts{opsetOf(node, scope.opsets), std::move(inputs)};
  for (const std::string& name : node.output()) {
    parts.outputs.push_back(!name.empty());
    if (!name.empty()) parts.extentNames.push_back(name);
    if (const auto found = computedDimensions.find(name); found != computedDimensions.end()) {
      parts.extentNames.insert(parts.extentNames.end(), found->second.begin(), found->second.end());
    }
  }
  parts.extentNames.push_back(origin.name);
  for (auto& attribute : *node.mutable_attribute()) {
    if (!parts.attributes.emplace(attribute.name(), read(attribute, origin, scope)).second) {
      refuse("attribute '{}' is given twice", attribute.name());
    }
  }
  return {std::move(parts), context_};
}

Attribute Walk::read(onnx::AttributeProto& proto, const Origin& origin, const Scope& scope) {
  const auto walkSubgraph = [this, &proto, &origin, &scope](const OnnxValues& inputs) {
    OnnxValues results = importSubgraph(*proto.mutable_g(), inputs, scope);
    context_.builder.setOrigin(origin);
    return results;
  };
  using Kind = onnx::AttributeProto;
  // clang-format off
  switch (proto.type()) {
    case Kind::INT: return proto.i();
    case Kind::FLOAT: return double{proto.f()};
    case Kind::STRING: return proto.s();
    case Kind::INTS: return Integers(proto.ints().begin(), proto.ints().end());
    case Kind::FLOATS: return Reals(proto.floats().begin(), proto.floats().end());
    case Kind::STRINGS: return Texts(proto.strings().begin(), proto.strings().end());
    case Kind::TENSOR: return take(*proto.mutable_t(), scope);
    case Kind::SPARSE_TENSOR: return take(*proto.mutable_sparse_tensor(), scope);
    case Kind::GRAPH: return Subgraph(walkSubgraph);
    default: return {};
  }
  // clang-format on
}

}  // namespace salicon::frontend
