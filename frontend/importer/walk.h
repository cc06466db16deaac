#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>

#include "frontend/importer/functions.h"
#include "frontend/node/located.h"
#include "frontend/onnx/tensors.h"
#include "ir/types/varying_shape.h"

namespace salicon::frontend {

/// The names that one graph or one call of a function defines.
struct Scope {
  Opsets opsets;
  /// A subgraph also sees the names of the graphs around it.
  const Scope* outer = nullptr;
  /// Set inside one of ONNX's own function bodies, whose nodes would mean nothing to the user.
  std::optional<Origin> origin;
  /// The tensors taken out of a subgraph, by their messages, since it may be walked again.
  std::shared_ptr<std::map<const void*, Tensor>> taken =
      std::make_shared<std::map<const void*, Tensor>>();
  /// The number of subgraphs and functions around it.
  int depth = 0;
  std::unordered_map<std::string, OnnxValue> values;
  /// For those among them whose rank depends on the run. No node reads one.
  VaryingShapes varyingShapes;

  const OnnxValue& find(const std::string& name) const;
};

/// Imports nodes in order, and enters functions and subgraphs.
class Walk {
 public:
  Walk(const Functions& functions, const std::filesystem::path& path, ImportContext& context)
      : functions_(functions), tensors_(path), context_(context), root_(context.builder.graph()) {}

  void define(const std::string& name, const OnnxValue& value, Scope& scope);
  void defineInitializers(onnx::GraphProto& graph, Scope& scope);
  /// `outputs` are the names that the graph returns.
  void importNodes(Nodes& nodes, const Texts& outputs, Scope& scope);
  /// Imports one node, unless its result's rank depends on a condition that is still open.
  std::optional<Undecided> tryImport(onnx::NodeProto& node, Scope& scope);

  /// The dimensions that a tensor is declared with and that no input has.
  std::map<std::string, Texts> computedDimensions;
  /// May refuse the node that was just imported.
  std::function<void(const onnx::NodeProto& node, const Scope& scope)> afterNode;

 private:
  void importNode(onnx::NodeProto& node, const Origin& origin, Scope& scope);
  OnnxValues importCall(const onnx::NodeProto& node, const Origin& origin, OnnxValues arguments,
                        const Scope& scope);
  OnnxValues importSubgraph(onnx::GraphProto& graph, const OnnxValues& inputs, const Scope& outer);
  OnnxNode wrap(onnx::NodeProto& node, const Origin& origin, OnnxValues inputs, const Scope& scope);
  Attribute read(onnx::AttributeProto& proto, const Origin& origin, const Scope& scope);
  Tensor take(auto& proto, const Scope& scope);

  const Functions& functions_;
  TensorReader tensors_;
  ImportContext& context_;
  const Graph& root_;
  /// Not counting those in ONNX's own function bodies.
  int64_t nodesImported_ = 0;
};

}  // namespace salicon::frontend
