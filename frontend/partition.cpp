#include "frontend/partition.h"

#include <algorithm>
#include <map>
#include <set>

#include "frontend/boundary/data_bounds.h"
#include "frontend/import_proto.h"
#include "frontend/importer/functions.h"
#include "frontend/onnx/dimensions.h"
#include "frontend/onnx/model_file.h"
#include "ir/support/error.h"

namespace salicon::frontend {
namespace {

using NameSet = std::set<std::string>;

/// The node, and those in its bodies.
void forEachNodeWithin(const onnx::NodeProto& node, const auto& visit) {
  visit(node);
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    for (const onnx::NodeProto& inner : attribute.g().node()) forEachNodeWithin(inner, visit);
  }
}

/// With the names that its bodies read, their own among them.
NameSet namesReadBy(const onnx::NodeProto& node) {
  NameSet names;
  forEachNodeWithin(node, [&](const onnx::NodeProto& each) {
    names.insert(each.input().begin(), each.input().end());
    for (const onnx::AttributeProto& attribute : each.attribute()) {
      for (const onnx::ValueInfoProto& output : attribute.g().output()) names.insert(output.name());
    }
  });
  names.erase("");
  return names;
}

class Partitioner {
 public:
  Partitioner(const std::filesystem::path& path, const ImportOptions& given)
      : path_(path), given_(given), model_(readModel(path)), isLeft_(graph().node_size()) {
    for (const auto* infos : {&graph().value_info(), &graph().output(), &graph().input()}) {
      for (const onnx::ValueInfoProto& info : *infos) declared_[info.name()] = &info;
    }
    for (int node = 0; node < graph().node_size(); ++node) {
      reads_.push_back(namesReadBy(graph().node(node)));
      for (const std::string& name : graph().node(node).output()) producers_[name] = node;
    }
  }

  ModelParts partition() && {
    requireKnownNames();
    leaveUnknownOperators();
    std::set<std::vector<int>> passed;
    while (true) {
      std::vector<std::vector<int>> parts = group();
      for (const std::vector<int>& part : parts) {
        if (!passed.contains(part) && passesTrial(part)) passed.insert(part);
      }
      if (std::ranges::all_of(parts, [&](const auto& it) { return passed.contains(it); }))
        return {std::move(parts), std::move(reasons_)};
    }
  }

 private:
  const onnx::GraphProto& graph() const { return model_.graph(); }

  void requireKnownNames() const {
    const NameSet known = boundableNames(model_);
    for (const auto& [name, bounds] : given_.dimensions) {
      if (!known.contains(name))
        refuse(ErrorCode::OptionMismatch, "--dim names '{}', which the model lacks", name);
    }
    for (const auto& [name, bounds] : given_.shapes) {
      if (!declared_.contains(name))
        refuse(ErrorCode::OptionMismatch, "--shape names '{}', which the model lacks", name);
    }
  }

  void leaveUnknownOperators() {
    const Functions functions(model_, given_.plugins);
    const Opsets opsets = opsetsOf(model_.opset_import());
    for (int node = 0; node < graph().node_size(); ++node) {
      onnx::GraphProto alone;
      *alone.add_node() = graph().node(node);
      try {
        functions.requireSupported(alone, opsets);
      } catch (const Error& error) {
        isLeft_[node] = true;
        reasons_.push_back(error.diagnostic.message);
      }
    }
  }

  /// A part is the nodes that have as many stretches of left nodes before them.
  std::vector<std::vector<int>> group() const {
    std::vector<int> stages(isLeft_.size());
    std::map<int, std::vector<int>> byStage;
    for (int node = 0; node < graph().node_size(); ++node) {
      for (const std::string& name : reads_[node]) {
        const auto producer = producers_.find(name);
        if (producer == producers_.end() || producer->second >= node) continue;
        const bool returns = isLeft_[producer->second] && !isLeft_[node];
        stages[node] = std::max(stages[node], stages[producer->second] + (returns ? 1 : 0));
      }
      if (!isLeft_[node]) byStage[stages[node]].push_back(node);
    }
    std::vector<std::vector<int>> parts;
    parts.reserve(byStage.size());
    for (auto& [stage, nodes] : byStage) parts.push_back(std::move(nodes));
    return parts;
  }

  onnx::ModelProto extract(const std::vector<int>& part) const {
    onnx::ModelProto model;
    model.set_ir_version(model_.ir_version());
    *model.mutable_opset_import() = model_.opset_import();
    onnx::GraphProto& cut = *model.mutable_graph();
    NameSet readWithin;
    NameSet readOutside;
    for (const onnx::ValueInfoProto& output : graph().output()) readOutside.insert(output.name());
    for (int node = 0; node < graph().node_size(); ++node) {
      (std::ranges::binary_search(part, node) ? readWithin : readOutside)
          .insert(reads_[node].begin(), reads_[node].end());
    }
    for (const int node : part) {
      *cut.add_node() = graph().node(node);
      for (const std::string& name : graph().node(node).output()) {
        readWithin.erase(name);
        if (readOutside.contains(name)) *cut.add_output() = *declared_.at(name);
      }
    }
    for (const onnx::TensorProto& tensor : graph().initializer()) {
      if (readWithin.erase(tensor.name()) > 0) *cut.add_initializer() = tensor;
    }
    for (const std::string& name : readWithin) {
      if (declared_.contains(name)) *cut.add_input() = *declared_.at(name);
    }
    return model;
  }

  /// What nobody has bounded gets a range, so that no guess at a size can be wrong.
  ImportOptions trialOptions(const onnx::ModelProto& model, int64_t most) const {
    ImportOptions options;
    for (const std::string& name : boundableNames(model)) {
      if (given_.dimensions.contains(name)) options.dimensions[name] = given_.dimensions.at(name);
    }
    for (const onnx::ValueInfoProto& input : model.graph().input()) {
      const std::optional<OutlinedShape> shape = declaredShape(input);
      const auto given = given_.shapes.find(input.name());
      if (given != given_.shapes.end()) options.shapes.insert(*given);
      if (given != given_.shapes.end() || !input.type().has_tensor_type()) continue;
      if (!shape) {
        throw Error(ErrorCode::UnboundedDimension, "the rank of '{}' is not known", input.name())
            .withNode("Input", input.name());
      }
      std::vector<Interval> bounds;
      bool lacksName = false;
      for (const auto& [size, name] : *shape) {
        lacksName |= !size && name.empty();
        bounds.push_back({size.value_or(0), size.value_or(most)});
        if (!size && !name.empty())
          bounds.back() = options.dimensions.emplace(name, bounds.back()).first->second;
      }
      if (lacksName) options.shapes[input.name()] = bounds;
    }
    return options;
  }

  std::optional<Diagnostic> tryToImport(const std::vector<int>& part, int64_t most) const {
    std::map<std::string, Interval> dataBounds;
    while (true) {
      try {
        onnx::ModelProto model = extract(part);
        ImportOptions options = trialOptions(model, most);
        options.dimensions.insert(dataBounds.begin(), dataBounds.end());
        importProto(model, path_, options, nullptr);
        return std::nullopt;
      } catch (const Error& error) {
        if (!guessDataBounds(error.diagnostic, dataBounds)) return error.diagnostic;
      }
    }
  }

  /// Otherwise it leaves the nodes that are to blame, or all of them.
  bool passesTrial(const std::vector<int>& part) {
    constexpr int64_t kLargeExtent = 1024;
    constexpr int64_t kSmallExtent = 32;
    std::optional<Diagnostic> refusal = tryToImport(part, kLargeExtent);
    if (refusal && refusal->code == ErrorCode::SizeLimit) refusal = tryToImport(part, kSmallExtent);
    if (!refusal) return true;
    std::vector<int> blamed = part;
    std::erase_if(blamed, [&](int it) { return !refusal->node || !isNamed(it, *refusal->node); });
    for (const int node : blamed.empty() ? part : blamed) isLeft_[node] = true;
    reasons_.push_back(refusal->message);
    return false;
  }

  bool isNamed(int node, const NodeName& named) const {
    if (named.op == "Input" || named.op == "Initializer") return reads_[node].contains(named.name);
    if (named.op == "Output")
      return std::ranges::count(graph().node(node).output(), named.name) > 0;
    bool isFound = false;
    forEachNodeWithin(graph().node(node), [&](const onnx::NodeProto& each) {
      isFound |= originOf(each).name == named.name;
    });
    return isFound;
  }

  std::filesystem::path path_;
  const ImportOptions& given_;
  onnx::ModelProto model_;
  std::vector<bool> isLeft_;
  std::vector<NameSet> reads_;
  std::map<std::string, int> producers_;
  std::map<std::string, const onnx::ValueInfoProto*> declared_;
  std::vector<std::string> reasons_;
};

}  // namespace
}  // namespace salicon::frontend

namespace salicon {

ModelParts partitionModel(const std::filesystem::path& path, const ImportOptions& given) {
  return frontend::Partitioner(path, given).partition();
}

}  // namespace salicon
