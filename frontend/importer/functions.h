#pragma once

#include <onnx/onnx_pb.h>

#include <map>
#include <optional>
#include <span>
#include <string>
#include <tuple>

#include "frontend/importer/operators.h"

namespace salicon::frontend {

using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

/// The version of each domain. ONNX's own is "", however the model spells it.
using Opsets = std::map<std::string, int>;

/// Refuses an opset of one of ONNX's domains that is newer than the importers or the linked ONNX.
/// An operator may have another meaning there.
void requireKnown(const Opsets& opsets, const std::string& domain);

/// What a model or a function imports, and from `outer` the domains that it does not mention.
Opsets opsetsOf(const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>& imports,
                Opsets outer = {});

/// The version of the node's domain.
int opsetOf(const onnx::NodeProto& node, const Opsets& opsets);

/// The node's type, after its domain unless that is ONNX's own: "com.microsoft.Gelu".
std::string qualifiedName(const onnx::NodeProto& node);

/// What defines each operator. In this order: a plugin, one of the model's own functions, the table
/// of operators, or a body that comes with ONNX.
class Functions {
 public:
  /// Both must outlive it.
  Functions(const onnx::ModelProto& model, const std::vector<Plugin>& plugins);

  /// A plugin's or the table's, or null.
  const Operator* findOperator(const onnx::NodeProto& node) const;
  const onnx::FunctionProto* findLocal(const onnx::NodeProto& call) const;

  /// The body for this call, with its attributes filled in, if there is one. Some of ONNX's depend
  /// on the arguments' types. An argument that was left out is null.
  std::optional<onnx::FunctionProto> instantiate(const onnx::NodeProto& call, const Opsets& opsets,
                                                 std::span<const Value> arguments) const;

  /// Refuses with a list of every operator that cannot be imported, if `graph` has any.
  /// Also refuses a function that calls itself, and a model past the limits on nodes and nesting.
  void requireSupported(const onnx::GraphProto& graph, const Opsets& opsets) const;

 private:
  /// By domain, name and overload.
  std::map<std::tuple<std::string, std::string, std::string>, const onnx::FunctionProto*> local_;
  std::map<std::string, Operator> custom_;
};

/// The node's type, with its name or else that of its first output.
Origin originOf(const onnx::NodeProto& node);

}  // namespace salicon::frontend
