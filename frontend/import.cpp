#include "frontend/import.h"

#include <algorithm>
#include <unordered_map>

#include "frontend/inputs.h"
#include "frontend/proto/functions.h"
#include "frontend/proto/model_file.h"
#include "frontend/proto/node_order.h"
#include "frontend/proto/tensors.h"

namespace salicon {
namespace frontend {
namespace {

/// The newest opset whose operators' definitions the importers follow.
constexpr int kNewestOpset = 27;

/// The names that one graph or one call of a function defines.
struct Scope {
  Opsets opsets;
  /// A subgraph also sees the names of the graphs around it.
  const Scope* outer = nullptr;
  /// Set inside one of ONNX's own function bodies, whose nodes would mean nothing to the user.
  std::optional<Origin> origin;
  /// Null for a function's argument that was left out.
  std::unordered_map<std::string, Value> values;

  Value find(const std::string& name) const {
    for (const Scope* scope = this; scope; scope = scope->outer) {
      if (auto found = scope->values.find(name); found != scope->values.end()) return found->second;
    }
    refuse("nothing defines '{}'", name);
  }
};

/// Adds `where` to the message of an Error from `action`.
template <typename Action>
auto at(const Origin& where, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    refuse("{}: {}", toString(where), error.what());
  }
}

DeclaredInput declare(const onnx::ValueInfoProto& info) {
  if (!info.type().has_tensor_type()) refuse("only tensors are supported as inputs");
  const auto& type = info.type().tensor_type();
  DeclaredInput input{info.name(), toDType(type.elem_type())};
  if (!type.has_shape()) return input;
  input.shape.emplace();
  for (const auto& dimension : type.shape().dim()) {
    DeclaredExtent& extent = input.shape->emplace_back();
    // Some exporters write an open extent as -1 or as "?".
    if (dimension.has_dim_value() && dimension.dim_value() >= 0)
      extent.size = dimension.dim_value();
    if (dimension.dim_param() != "?") extent.name = dimension.dim_param();
  }
  return input;
}

/// Builds the graph in one walk over the model, entering functions and the branches taken.
class Importer {
 public:
  Importer(onnx::ModelProto& model, const std::filesystem::path& path)
      : model_(model), functions_(model), tensors_(path) {}

  Graph run(const ImportOptions& options) && {
    onnx::GraphProto& main = *model_.mutable_graph();
    Scope scope{opsetsOf(model_.opset_import())};
    // Before IR version 3 there was one opset, and a model did not name it.
    const int opset = scope.opsets.emplace("", 1).first->second;
    if (opset > kNewestOpset) {
      refuse(
          "the model uses opset {}, and the newest supported is {}\n  try: export it again with "
          "an older opset",
          opset, kNewestOpset);
    }
    functions_.requireSupported(main, scope.opsets);
    if (main.output().empty()) refuse("the model has no outputs");

    defineInitializers(main, scope);
    std::vector<DeclaredInput> inputs;
    for (const onnx::ValueInfoProto& input : main.input()) {
      if (scope.values.contains(input.name()) && !options.constants.contains(input.name()))
        continue;
      inputs.push_back(at({"Input", input.name()}, [&] { return declare(input); }));
    }
    for (const auto& [name, value] : buildInputs(inputs, options, builder_)) {
      scope.values[name] = value;
    }
    importNodes(*main.mutable_node(), scope);
    for (const onnx::ValueInfoProto& output : main.output()) {
      const std::string& name = output.name();
      graph_.addOutput(name, at({"Output", name}, [&] { return scope.find(name); }));
    }
    return std::move(graph_);
  }

 private:
  void defineInitializers(onnx::GraphProto& graph, Scope& scope) {
    const auto define = [&](const std::string& name, auto& proto) {
      const Origin origin{"Initializer", name};
      builder_.setOrigin(origin);
      scope.values[name] = builder_.constant(at(origin, [&] { return tensors_.take(proto); }));
    };
    for (auto& dense : *graph.mutable_initializer()) define(dense.name(), dense);
    for (auto& sparse : *graph.mutable_sparse_initializer()) define(sparse.values().name(), sparse);
  }

  void importNodes(Nodes& nodes, Scope& scope) {
    for (int index : executionOrder(nodes)) {
      onnx::NodeProto& node = nodes[index];
      if (scope.origin) {
        importNode(node, *scope.origin, scope);
      } else {
        const Origin origin = originOf(node);
        at(origin, [&] { importNode(node, origin, scope); });
      }
    }
  }

  void importNode(onnx::NodeProto& node, const Origin& origin, Scope& scope) {
    std::vector<Value> inputs;
    for (const std::string& name : node.input()) {
      inputs.push_back(name.empty() ? nullptr : scope.find(name));
    }
    builder_.setOrigin(origin);
    std::vector<Value> results;
    if (isIf(node)) {
      results = importIf(node, wrap(node, inputs, scope), scope);
    } else if (const Operator* entry = findOperator(node); entry && !functions_.findLocal(node)) {
      results = entry->import(wrap(node, inputs, scope), builder_).values;
    } else {
      results = importCall(node, origin, inputs, scope);
    }

    results.resize(node.output_size());
    for (int index = 0; index < node.output_size(); ++index) {
      if (node.output(index).empty()) continue;
      if (!results[index]) refuse("output {} is not supported", index);
      scope.values[node.output(index)] = known_.simplify(results[index], builder_);
    }
  }

  std::vector<Value> importIf(onnx::NodeProto& node, const OnnxNode& wrapped, const Scope& scope) {
    const std::string taken = wrapped.scalarOf(0).isZero() ? "else_branch" : "then_branch";
    auto& attributes = *node.mutable_attribute();
    const auto found =
        std::find_if(attributes.begin(), attributes.end(),
                     [&](const auto& attribute) { return attribute.name() == taken; });
    if (found == attributes.end()) refuse("attribute '{}' is missing", taken);

    onnx::GraphProto& branch = *found->mutable_g();
    Scope inner{scope.opsets, &scope, scope.origin};
    defineInitializers(branch, inner);
    importNodes(*branch.mutable_node(), inner);
    std::vector<Value> results;
    for (const auto& output : branch.output()) results.push_back(inner.find(output.name()));
    return results;
  }

  std::vector<Value> importCall(const onnx::NodeProto& node, const Origin& origin,
                                std::vector<Value> arguments, const Scope& scope) {
    std::optional<onnx::FunctionProto> body = functions_.instantiate(node, scope.opsets, arguments);
    if (!body) refuse("{} is not supported with these inputs and attributes", node.op_type());
    Scope inner{opsetsOf(body->opset_import(), scope.opsets)};
    if (!functions_.findLocal(node)) inner.origin = origin;
    arguments.resize(body->input_size());
    for (int i = 0; i < body->input_size(); ++i) inner.values[body->input(i)] = arguments[i];
    importNodes(*body->mutable_node(), inner);

    std::vector<Value> results;
    for (const std::string& name : body->output()) results.push_back(inner.values[name]);
    return results;
  }

  OnnxNode wrap(onnx::NodeProto& node, const std::vector<Value>& inputs, const Scope& scope) {
    std::vector<bool> outputs;
    for (const std::string& name : node.output()) outputs.push_back(!name.empty());
    std::map<std::string, Attribute> attributes;
    for (auto& attribute : *node.mutable_attribute())
      attributes[attribute.name()] = take(attribute);
    return {scope.opsets.at(""), inputs, std::move(outputs), std::move(attributes), known_};
  }

  Attribute take(onnx::AttributeProto& proto) {
    using Kind = onnx::AttributeProto;
    // clang-format off
    switch (proto.type()) {
      case Kind::INT: return proto.i();
      case Kind::FLOAT: return double{proto.f()};
      case Kind::STRING: return proto.s();
      case Kind::INTS: return Integers(proto.ints().begin(), proto.ints().end());
      case Kind::FLOATS: return Reals(proto.floats().begin(), proto.floats().end());
      case Kind::TENSOR: return tensors_.take(*proto.mutable_t());
      case Kind::SPARSE_TENSOR: return tensors_.take(*proto.mutable_sparse_tensor());
      default: return {};
    }
    // clang-format on
  }

  onnx::ModelProto& model_;
  Functions functions_;
  TensorReader tensors_;
  Graph graph_;
  Builder builder_{graph_};
  KnownIntegers known_;
};

}  // namespace
}  // namespace frontend

Graph importModel(const std::filesystem::path& path, const ImportOptions& options) {
  onnx::ModelProto model = frontend::readModel(path);
  return frontend::Importer(model, path).run(options);
}

Graph importText(const std::string& text, const ImportOptions& options) {
  onnx::ModelProto model = frontend::parseModel(text);
  return frontend::Importer(model, {}).run(options);
}

}  // namespace salicon
