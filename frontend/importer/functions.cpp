#include "frontend/importer/functions.h"

#include <onnx/defs/schema.h>

#include <algorithm>

#include "frontend/importer/unread.h"
#include "frontend/ops/custom/declaration.h"
#include "ir/types/limits.h"

namespace salicon::frontend {
namespace {

using Attributes = std::map<std::string, const onnx::AttributeProto*>;

std::string domainOf(const auto& proto) {
  return proto.domain() == "ai.onnx" ? "" : proto.domain();
}

/// Replaces each reference to one of the function's attributes, or drops it if that has no value.
void bindAttributes(Nodes& nodes, const Attributes& values) {
  for (onnx::NodeProto& node : nodes) {
    auto& attributes = *node.mutable_attribute();
    for (auto attribute = attributes.begin(); attribute != attributes.end();) {
      if (attribute->ref_attr_name().empty()) {
        if (attribute->has_g()) bindAttributes(*attribute->mutable_g()->mutable_node(), values);
      } else if (auto value = values.find(attribute->ref_attr_name()); value != values.end()) {
        const std::string name = attribute->name();
        *attribute = *value->second;
        attribute->set_name(name);
      } else {
        attribute = attributes.erase(attribute);
        continue;
      }
      ++attribute;
    }
  }
}

const onnx::OpSchema* findSchema(const onnx::NodeProto& node, const Opsets& opsets) {
  const auto opset = opsets.find(domainOf(node));
  if (opset == opsets.end()) return nullptr;
  return onnx::OpSchemaRegistry::Schema(node.op_type(), opset->second, opset->first);
}

/// A body would drop an attribute that its schema lacks.
void requireDeclared(const onnx::OpSchema& schema, const onnx::NodeProto& call) {
  Texts unknown;
  for (const onnx::AttributeProto& attribute : call.attribute()) {
    if (!schema.attributes().contains(attribute.name())) unknown.push_back(attribute.name());
  }
  requireHarmless(qualifiedName(call), unknown);
}

onnx::TypeProto typeOf(Value value) {
  onnx::TypeProto type;
  if (!value) return type;
  auto& tensor = *type.mutable_tensor_type();
  tensor.set_elem_type(static_cast<int>(value->dtype()));
  auto& shape = *tensor.mutable_shape();
  for (Expr extent : value->shape()) {
    auto& dimension = *shape.add_dim();
    if (extent.isConstant()) dimension.set_dim_value(extent.value());
  }
  return type;
}

/// ONNX may define a body only from a later opset than the operator's own. That serves as well.
std::optional<onnx::FunctionProto> bodyOf(const onnx::OpSchema& schema, int opset,
                                          const onnx::NodeProto& call,
                                          const std::vector<onnx::TypeProto>& types) {
  if (schema.HasFunction()) {
    const int first = schema.function_opset_versions().front();
    if (const auto* body = schema.GetFunction(std::max(opset, first))) return *body;
  }
  if (!schema.HasContextDependentFunction()) return std::nullopt;
  const int first = schema.context_dependent_function_opset_versions().front();
  try {
    schema.Verify(call);
    onnx::FunctionProto body;
    const onnx::FunctionBodyBuildContextImpl context(call, types);
    if (schema.BuildContextDependentFunction(context, body, std::max(opset, first))) return body;
  } catch (const std::exception& error) {
    refuse("{}", error.what());
  }
  return std::nullopt;
}

/// Counts the nodes that cannot be imported, by operator, and measures the model with its functions
/// inlined.
class Survey {
 public:
  struct Missing {
    int count = 0;
    std::string first;
  };

  struct Size {
    int64_t nodes = 0;
    int nesting = 0;
  };

  explicit Survey(const Functions& functions) : functions_(functions) {}

  const std::map<std::string, Missing>& missing() const { return missing_; }

  /// `depth` is the number of subgraphs and functions around the nodes.
  Size visit(const Nodes& nodes, const Opsets& opsets, int depth = 0) {
    if (depth > limits().nesting) refuseNesting();
    Size size{nodes.size()};
    const auto include = [&](Size inner) {
      size = {size.nodes + inner.nodes, std::max(size.nesting, inner.nesting + 1)};
    };
    for (const onnx::NodeProto& node : nodes) {
      requireKnown(opsets, domainOf(node));
      for (const onnx::AttributeProto& attribute : node.attribute()) {
        if (attribute.has_g()) include(visit(attribute.g().node(), opsets, depth + 1));
      }
      if (const onnx::FunctionProto* function = functions_.findLocal(node)) {
        include(visitOnce(*function, opsets, depth + 1));
      } else if (!functions_.findOperator(node) && !hasSupportedBody(node, opsets)) {
        Missing& entry = missing_[qualifiedName(node)];
        if (entry.count++ == 0) entry.first = originOf(node).name;
      }
      requireFewEnough(size.nodes, "nodes once the functions are inlined");
    }
    if (size.nesting > limits().nesting) refuseNesting();
    return size;
  }

 private:
  Size visitOnce(const onnx::FunctionProto& function, const Opsets& opsets, int depth) {
    const auto [entry, isNew] = sizes_.emplace(&function, std::nullopt);
    if (isNew) {
      entry->second = visit(function.node(), opsetsOf(function.opset_import(), opsets), depth);
    }
    if (!entry->second) refuse("function '{}' calls itself", function.name());
    return *entry->second;
  }

  /// The arguments' types are not known yet, so a body that depends on them is tried with floats.
  /// If that cannot be built, the importer has the last word.
  bool hasSupportedBody(const onnx::NodeProto& node, const Opsets& opsets) const {
    const onnx::OpSchema* schema = findSchema(node, opsets);
    if (!schema || !(schema->HasFunction() || schema->HasContextDependentFunction())) return false;
    onnx::TypeProto floats;
    floats.mutable_tensor_type()->set_elem_type(onnx::TensorProto::FLOAT);
    std::optional<onnx::FunctionProto> body;
    try {
      body =
          bodyOf(*schema, opsets.at(domainOf(node)), node, std::vector(node.input_size(), floats));
    } catch (const Error&) {
      return true;
    }
    if (!body) return true;
    Survey inner(functions_);
    inner.visit(body->node(), opsetsOf(body->opset_import(), opsets));
    return inner.missing().empty();
  }

  const Functions& functions_;
  /// A function that is being visited has none yet.
  std::map<const onnx::FunctionProto*, std::optional<Size>> sizes_;
  std::map<std::string, Missing> missing_;
};

}  // namespace

void requireKnown(const Opsets& opsets, const std::string& domain) {
  static const Opsets kFollowedByImporters{
      {"", 29}, {"ai.onnx.ml", 5}, {"ai.onnx.preview", 1}, {"ai.onnx.preview.training", 1}};
  if (!kFollowedByImporters.contains(domain) || !opsets.contains(domain)) return;
  const auto& linked = onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map();
  const int newest = std::min(kFollowedByImporters.at(domain), linked.at(domain).second);
  if (opsets.at(domain) <= newest) return;
  throw Error(ErrorCode::UnsupportedOperator,
              "the model uses opset {}{}, and the newest supported is {}", opsets.at(domain),
              domain.empty() ? "" : " of " + domain, newest)
      .withAdvice("export it again with an older opset");
}

Opsets opsetsOf(const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>& imports,
                Opsets outer) {
  for (const auto& opset : imports) {
    outer[domainOf(opset)] = static_cast<int>(std::clamp<int64_t>(opset.version(), 0, INT32_MAX));
  }
  return outer;
}

int opsetOf(const onnx::NodeProto& node, const Opsets& opsets) {
  const auto found = opsets.find(domainOf(node));
  return found == opsets.end() ? 1 : found->second;
}

std::string qualifiedName(const onnx::NodeProto& node) {
  return domainOf(node).empty() ? node.op_type() : node.domain() + "." + node.op_type();
}

Origin originOf(const onnx::NodeProto& node) {
  return {node.op_type(),
          node.name().empty() && node.output_size() > 0 ? node.output(0) : node.name()};
}

const Operator* Functions::findOperator(const onnx::NodeProto& node) const {
  const std::string name = qualifiedName(node);
  return custom_.contains(name) ? &custom_.at(name) : frontend::findOperator(name);
}

Functions::Functions(const onnx::ModelProto& model, const std::vector<Plugin>& plugins) {
  for (const Plugin& plugin : plugins) {
    for (const Plugin::Declaration& declaration : plugin.declarations) {
      auto& [name, entry] = *custom_.try_emplace(declaredName(plugin.file, declaration)).first;
      entry = {name, [&](const OnnxNode& node, Builder& b) {
                 return importCustom(plugin.file, declaration, node, b);
               }};
    }
  }
  for (const onnx::FunctionProto& function : model.functions()) {
    local_[{domainOf(function), function.name(), function.overload()}] = &function;
  }
}

const onnx::FunctionProto* Functions::findLocal(const onnx::NodeProto& call) const {
  if (custom_.contains(qualifiedName(call))) return nullptr;
  const auto found = local_.find({domainOf(call), call.op_type(), call.overload()});
  return found == local_.end() ? nullptr : found->second;
}

std::optional<onnx::FunctionProto> Functions::instantiate(const onnx::NodeProto& call,
                                                          const Opsets& opsets,
                                                          std::span<const Value> arguments) const {
  std::optional<onnx::FunctionProto> body;
  Attributes values;
  if (const onnx::FunctionProto* function = findLocal(call)) {
    body = *function;
    for (const auto& fallback : function->attribute_proto()) values[fallback.name()] = &fallback;
  } else if (const onnx::OpSchema* schema = findSchema(call, opsets)) {
    requireDeclared(*schema, call);
    std::vector<onnx::TypeProto> types;
    for (Value argument : arguments) types.push_back(typeOf(argument));
    body = bodyOf(*schema, opsets.at(domainOf(call)), call, types);
    for (const auto& [name, attribute] : schema->attributes()) {
      if (attribute.default_value.has_type()) values[name] = &attribute.default_value;
    }
  }
  for (const onnx::AttributeProto& given : call.attribute()) values[given.name()] = &given;
  if (body) bindAttributes(*body->mutable_node(), values);
  return body;
}

void Functions::requireSupported(const onnx::GraphProto& graph, const Opsets& opsets) const {
  Survey survey(*this);
  survey.visit(graph.node(), opsets);
  const size_t count = survey.missing().size();
  if (count == 0) return;
  std::string list;
  for (const auto& [name, missing] : survey.missing()) {
    list += missing.count == 1 ? fmt::format("\n  {}: 1 node, '{}'", name, missing.first)
                               : fmt::format("\n  {}: {} nodes, the first '{}'", name,
                                             missing.count, missing.first);
  }
  const std::string some =
      count == 1 ? "an operator that is" : fmt::format("{} operators that are", count);
  const auto& [op, missing] = *survey.missing().begin();
  throw Error(ErrorCode::UnsupportedOperator, "the model uses {} not supported{}", some, list)
      .withNode(op, missing.first)
      .withAdvice("an ONNX function of that name in the model, which fuses and needs no code")
      .withOption({"plugin", "FILE"}, "with a kernel of your own in C or CUDA")
      .withOption({"output", "NAME"}, "for a tensor that does not need it")
      .withAdvice("the provider for onnxruntime (salicon.ort), which leaves it such nodes");
}

}  // namespace salicon::frontend
