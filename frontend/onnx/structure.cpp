#include "frontend/onnx/structure.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <set>

#include "frontend/node/located.h"
#include "frontend/onnx/tensors.h"
#include "frontend/onnx/untie.h"
#include "ir/support/digest.h"

namespace salicon::frontend {
namespace {

using NameMap = std::map<std::string, std::string>;
using NodeProtos = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

bool holdsNumbers(const onnx::TensorProto& tensor) {
  return dtypeFromCode(tensor.data_type()).has_value();
}

/// Whether a single number among its inputs may be learnt or calibrated.
bool takesWeights(const onnx::NodeProto& node) {
  const auto isNamed = [&](std::string_view part) {
    return node.op_type().find(part) != std::string::npos;
  };
  return std::ranges::any_of(
      std::array{"uantize", "QLinear", "Conv", "Gemm", "MatMul", "Normalization", "PRelu"},
      isNamed);
}

/// Any other single number in a Constant node is part of a formula.
void hoistConstants(onnx::GraphProto& graph) {
  std::set<std::string> ofLayers;
  for (const onnx::NodeProto& node : graph.node()) {
    if (takesWeights(node)) ofLayers.insert(node.input().begin(), node.input().end());
  }
  NodeProtos kept;
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    const bool isConstant = node.op_type() == "Constant" && node.domain().empty() &&
                            node.output_size() == 1 && node.attribute_size() == 1 &&
                            node.attribute(0).has_t() && holdsNumbers(node.attribute(0).t());
    const auto isLong = [](int64_t extent) { return extent > 1; };
    if (isConstant && (std::ranges::any_of(node.attribute(0).t().dims(), isLong) ||
                       ofLayers.contains(node.output(0)))) {
      onnx::TensorProto& tensor = *graph.add_initializer();
      tensor.Swap(node.mutable_attribute(0)->mutable_t());
      tensor.set_name(node.output(0));
    } else {
      kept.Add(std::move(node));
    }
  }
  graph.mutable_node()->Swap(&kept);
}

void nameApart(onnx::GraphProto& graph, NameMap renamed, std::set<std::string>& taken) {
  hoistConstants(graph);
  for (const onnx::ValueInfoProto& input : graph.input()) renamed.erase(input.name());
  for (const onnx::NodeProto& node : graph.node()) {
    for (const std::string& output : node.output()) renamed.erase(output);
  }
  const auto nameAnew = [&](onnx::TensorProto& tensor) {
    std::string name = tensor.name();
    for (int copy = 2; !taken.insert(name).second; ++copy)
      name = fmt::format("{} ({})", tensor.name(), copy);
    tensor.set_name(renamed[tensor.name()] = name);
  };
  std::ranges::for_each(*graph.mutable_initializer(), nameAnew);
  for (auto& sparse : *graph.mutable_sparse_initializer()) nameAnew(*sparse.mutable_values());
  const auto rename = [&](std::string& name) {
    if (renamed.contains(name)) name = renamed.at(name);
  };
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    std::ranges::for_each(*node.mutable_input(), rename);
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) nameApart(*attribute.mutable_g(), renamed, taken);
    }
  }
  for (auto* infos : {graph.mutable_input(), graph.mutable_output()}) {
    for (onnx::ValueInfoProto& info : *infos) rename(*info.mutable_name());
  }
}

/// Libraries store the digests of these texts, so no text may change.
class StructureReader {
 public:
  StructureReader(const std::filesystem::path& path, std::map<std::string, Tensor>& values)
      : reader_(path), values_(values) {}

  ModelStructure read(onnx::ModelProto& model) && {
    std::string ports = addGraph(*model.mutable_graph(), {});
    for (const auto* infos : {&model.graph().input(), &model.graph().output()}) {
      for (const onnx::ValueInfoProto& info : *infos) ports += describePort(info);
    }
    for (onnx::FunctionProto& function : *model.mutable_functions()) addFunction(function);
    add("the inputs and outputs", ports);
    add("the opsets", describeOpsets(model.opset_import()));
    return std::move(structure_);
  }

 private:
  /// What stands for each name. For a weight it is this mark and the weight's name.
  using Scope = NameMap;
  static constexpr char kWeight = '*';

  void add(std::string description, const std::string& text) {
    structure_.parts.push_back({std::move(description), digestOf(text)});
  }

  void define(const std::string& name, Scope& scope) {
    if (!name.empty()) scope[name] = std::to_string(++defined_);
  }

  /// The nodes need not be in order, so all that they make is defined first.
  void addNodes(NodeProtos& nodes, Scope& scope) {
    const auto repeatsWeight = [&](const onnx::NodeProto& node) {
      return node.op_type() == "Identity" && node.input_size() == 1 && node.output_size() == 1 &&
             scope.contains(node.input(0)) && scope.at(node.input(0)).starts_with(kWeight);
    };
    for (const onnx::NodeProto& node : nodes) {
      if (repeatsWeight(node)) {
        scope[node.output(0)] = scope.at(node.input(0));
        continue;
      }
      for (const std::string& output : node.output()) define(output, scope);
    }
    for (onnx::NodeProto& node : nodes) {
      if (repeatsWeight(node)) continue;
      std::string text =
          fmt::format("{:?} {:?} {:?}", node.domain(), node.op_type(), node.overload());
      text += describeReads(node.input(), scope);
      for (const std::string& output : node.output()) text += output.empty() ? '-' : '+';
      std::map<std::string, onnx::AttributeProto*> attributes;
      for (onnx::AttributeProto& each : *node.mutable_attribute()) attributes[each.name()] = &each;
      for (const auto& [name, each] : attributes) text += describeAttribute(*each, scope);
      add(fmt::format("{}, which makes '{}'", node.op_type(),
                      node.output().empty() ? "" : node.output(0)),
          text);
    }
  }

  /// Returns the text of what it gives.
  std::string addGraph(onnx::GraphProto& graph, Scope scope) {
    for (onnx::TensorProto& tensor : *graph.mutable_initializer()) {
      const std::string name = tensor.name();
      if (!holdsNumbers(tensor)) continue;
      values_[name] = at({"Initializer", name}, [&] { return reader_.take(tensor); });
      scope[name] = kWeight + name;
    }
    for (onnx::SparseTensorProto& tensor : *graph.mutable_sparse_initializer()) {
      const std::string name = tensor.values().name();
      values_[name] = at({"Initializer", name}, [&] { return reader_.take(tensor); });
      scope[name] = kWeight + name;
    }
    for (const onnx::ValueInfoProto& input : graph.input()) {
      const auto& own = graph.initializer();
      if (std::ranges::count(own, input.name(), &onnx::TensorProto::name) == 0)
        define(input.name(), scope);
    }
    addNodes(*graph.mutable_node(), scope);
    std::vector<std::string> outputs;
    for (const onnx::ValueInfoProto& output : graph.output()) outputs.push_back(output.name());
    return describeReads(outputs, scope);
  }

  void addFunction(onnx::FunctionProto& function) {
    Scope scope;
    for (const std::string& input : function.input()) define(input, scope);
    addNodes(*function.mutable_node(), scope);
    std::string text =
        fmt::format("{:?} {:?} {:?}", function.domain(), function.name(), function.overload());
    for (auto& each : *function.mutable_attribute_proto()) text += describeAttribute(each, scope);
    text += describeReads(function.output(), scope) + describeOpsets(function.opset_import());
    add(fmt::format("the function '{}'", function.name()), text);
  }

  std::string describeReads(const auto& names, const Scope& scope) {
    std::string text = "(";
    for (const std::string& name : names) {
      const std::string value = scope.contains(name) ? scope.at(name) : "";
      if (value.starts_with(kWeight)) structure_.reads.push_back(value.substr(1));
      text += (value.starts_with(kWeight) ? value.substr(0, 1) : value) + ",";
    }
    return text + ")";
  }

  std::string describeAttribute(onnx::AttributeProto& attribute, const Scope& scope) {
    if (attribute.has_g()) return attribute.name() + addGraph(*attribute.mutable_g(), scope);
    attribute.clear_doc_string();
    if (!attribute.has_t() || !holdsNumbers(attribute.t())) return attribute.SerializeAsString();
    const Tensor tensor = reader_.take(*attribute.mutable_t());
    return fmt::format("{} {} {} {}", attribute.name(), static_cast<int>(tensor.dtype()),
                       fmt::join(tensor.extents(), "x"), tensor.view());
  }

  std::string describePort(const onnx::ValueInfoProto& info) const {
    if (values_.contains(info.name())) return "";
    const auto& type = info.type().tensor_type();
    std::string text = fmt::format("{:?} {}", info.name(), type.elem_type());
    for (const auto& extent : type.shape().dim())
      text += extent.has_dim_value() ? fmt::format(" {}", extent.dim_value()) : " ?";
    return text;
  }

  static std::string describeOpsets(const auto& opsets) {
    std::set<std::string> sorted;
    for (const auto& opset : opsets)
      sorted.insert(fmt::format("{:?} {}", opset.domain(), opset.version()));
    return fmt::to_string(fmt::join(sorted, ","));
  }

  TensorReader reader_;
  std::map<std::string, Tensor>& values_;
  ModelStructure structure_;
  int64_t defined_ = 0;
};

}  // namespace

void nameAllWeights(onnx::ModelProto& model) {
  untieInitializers(model);
  std::set<std::string> taken;
  nameApart(*model.mutable_graph(), {}, taken);
  for (onnx::FunctionProto& function : *model.mutable_functions()) {
    for (onnx::NodeProto& node : *function.mutable_node()) {
      for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
        if (attribute.has_g()) nameApart(*attribute.mutable_g(), {}, taken);
      }
    }
    for (onnx::AttributeProto& fallback : *function.mutable_attribute_proto()) {
      if (fallback.has_g()) nameApart(*fallback.mutable_g(), {}, taken);
    }
  }
}

ModelStructure structureOf(onnx::ModelProto& model, const std::filesystem::path& path,
                           std::map<std::string, Tensor>& values) {
  return StructureReader(path, values).read(model);
}

}  // namespace salicon::frontend
