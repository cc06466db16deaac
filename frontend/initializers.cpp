// ONNX does not say which initializers are weights. Some exporters do, and otherwise use tells.
#include "frontend/initializers.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "frontend/importer/walk.h"
#include "frontend/initializer_uses.h"
#include "frontend/onnx/model_file.h"
#include "frontend/onnx/untie.h"

namespace salicon {
namespace frontend {
namespace {

/// What PyTorch's exporter says of a model's tensors, by their names.
class ExporterRecord {
 public:
  explicit ExporterRecord(const onnx::GraphProto& graph) {
    for (const auto& entry : graph.metadata_props()) {
      if (entry.key() == "pkg.torch.export.ExportedProgram.graph_signature") {
        signature_ = entry.value();
      }
    }
    for (const auto* infos : {&graph.input(), &graph.value_info(), &graph.output()}) {
      for (const onnx::ValueInfoProto& info : *infos) {
        for (const auto& entry : info.metadata_props()) {
          if (entry.key() == "pkg.torch.export.graph_signature.InputSpec.kind") {
            kinds_[info.name()] = entry.value();
          } else if (entry.key() == "pkg.onnxscript.optimizer.folded_from") {
            foldedFrom_[info.name()] = entry.value();
          }
        }
      }
    }
  }

  bool empty() const { return kinds_.empty() && signature_.empty(); }

  /// The role that the record makes of the one that an initializer has by its use.
  Role correct(const std::string& name, Role byUse) const {
    if (byUse == Role::Unused || byUse >= Role::Statistic) return byUse;
    if (kinds_.contains(name)) return kinds_.at(name) == "PARAMETER" ? Role::Weight : Role::Table;
    if (!foldedFrom_.contains(name) || signature_.empty()) return byUse;
    // A layer's transposed matrix trains as the matrix would. Another function of one need not.
    return isFromParameter(name) ? std::max(byUse, Role::Doubtful) : Role::Table;
  }

 private:
  /// The list is Python's, as "['fc.weight', 'val_3']", and the signature has a line such as
  /// "p_fc_weight: PARAMETER target='fc.weight'" for each parameter.
  bool isFromParameter(const std::string& name) const {
    return std::ranges::any_of(std::views::split(foldedFrom_.at(name), '\''), [&](const auto part) {
      const std::string source(part.begin(), part.end());
      return signature_.find("PARAMETER target='" + source + "'") != std::string::npos;
    });
  }

  std::string signature_;
  std::map<std::string, std::string> kinds_;
  std::map<std::string, std::string> foldedFrom_;
};

/// PyTorch names an initializer after the module's attribute, and numbers those that it makes up.
std::set<std::string> moduleAttributes(const onnx::ModelProto& model) {
  std::set<std::string> names;
  if (model.producer_name() != "pytorch") return names;
  for (const onnx::TensorProto& tensor : model.graph().initializer()) {
    const std::string& name = tensor.name();
    const bool isMadeUp = name.starts_with("onnx::") || name.starts_with("val_") ||
                          name.starts_with('/') ||
                          name.find_first_not_of("0123456789") == std::string::npos;
    if (!isMadeUp) names.insert(name);
  }
  return names;
}

std::vector<std::string> splitNames(const std::string& text) {
  std::vector<std::string> names;
  for (const auto part : std::views::split(text, ',')) {
    const std::string name(part.begin(), part.end());
    const size_t first = name.find_first_not_of(" \r\n");
    if (first == std::string::npos) continue;
    names.push_back(name.substr(first, name.find_last_not_of(" \r\n") + 1 - first));
  }
  return names;
}

}  // namespace
}  // namespace frontend

namespace {

/// Returns all that the graph reads. What a node's bodies read counts as one reading by that node.
std::set<std::string> noteShared(const onnx::GraphProto& graph, std::set<std::string>& shared) {
  static const std::set<std::string> kPassing = {"Transpose", "Cast", "Identity", "Reshape"};
  std::set<std::string> read;
  for (const onnx::NodeProto& node : graph.node() | std::views::reverse) {
    std::set<std::string> own(node.input().begin(), node.input().end());
    for (const onnx::AttributeProto& each : node.attribute())
      own.merge(noteShared(each.g(), shared));
    const bool passesShared = kPassing.contains(node.op_type()) && node.output_size() > 0 &&
                              shared.contains(node.output(0));
    for (const std::string& name : own) {
      if (!read.insert(name).second || passesShared) shared.insert(name);
    }
  }
  return read;
}

}  // namespace

Initializers surveyInitializers(const std::filesystem::path& path, Mode mode) {
  onnx::ModelProto model = frontend::readModel(path);
  frontend::untieInitializers(model);
  Initializers result;
  frontend::TensorReader reader(path);
  for (onnx::TensorProto& proto : *model.mutable_graph()->mutable_initializer()) {
    const std::optional<DType> dtype = dtypeFromCode(proto.data_type());
    if (!dtype || !isFloat(*dtype)) continue;
    result.all.push_back({.name = proto.name(),
                          .tensor = frontend::at({"Initializer", proto.name()},
                                                 [&] { return reader.take(proto); })});
  }
  noteShared(model.graph(), result.shared);
  const frontend::ExporterRecord record(model.graph());
  result.hasRecord = !record.empty();
  frontend::judgeByUse(
      result.all, model.graph(), mode,
      result.hasRecord ? std::set<std::string>() : frontend::moduleAttributes(model));
  for (Initializer& each : result.all) each.role = record.correct(each.name, each.role);
  for (const auto& entry : model.metadata_props()) {
    if (entry.key() == "trainable") result.trainable = frontend::splitNames(entry.value());
  }
  return result;
}

}  // namespace salicon
