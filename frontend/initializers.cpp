// ONNX does not say which initializers are weights, so that is judged from how they are used.
#include "frontend/initializers.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>
#include <set>

#include "frontend/proto/model_file.h"
#include "frontend/proto/node_order.h"
#include "frontend/proto/untie.h"
#include "frontend/proto/walk.h"

namespace salicon {
namespace frontend {
namespace {

bool isAmong(std::span<const std::string_view> operators, std::string_view op) {
  return std::ranges::find(operators, op) != operators.end();
}

/// Operators that hand on their first input's elements, or for a Concat those of all.
constexpr auto kMoves = std::to_array<std::string_view>(
    {"Cast", "CastLike", "Concat", "Expand", "Flatten", "Gather", "Identity", "Reshape", "Slice",
     "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"});
constexpr auto kLayers = std::to_array<std::string_view>(
    {"BatchNormalization", "Conv", "ConvTranspose", "DeformConv", "Einsum", "Gemm",
     "GroupNormalization", "GRU", "InstanceNormalization", "LayerNormalization", "LSTM", "MatMul",
     "PRelu", "RMSNormalization", "RNN"});
constexpr auto kRecurrent = std::to_array<std::string_view>({"GRU", "LSTM", "RNN"});
constexpr auto kArithmetic = std::to_array<std::string_view>({"Add", "Div", "Mul", "Sub", "Sum"});
/// Operators whose inputs after the first only say what to do with it.
constexpr auto kConfigured = std::to_array<std::string_view>(
    {"NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss", "Clip", "DequantizeLinear", "Dropout",
     "Pad", "Pow", "QuantizeLinear", "Resize", "RotaryEmbedding", "Upsample"});

/// Up to three of them.
std::set<double> distinctValuesOf(const Tensor& tensor) {
  std::set<double> distinct;
  for (int64_t i = 0; i < tensor.size() && distinct.size() < 3; ++i) {
    const double value = tensor.at(i).toDouble();
    distinct.insert(std::isnan(value) ? INFINITY : value);
  }
  return distinct;
}

/// Its first row is for an angle of 0, and its second starts with an angle of 1.
bool holdsSines(const Tensor& tensor) {
  constexpr double kRounding = 4e-3;
  const int64_t row = tensor.extents().back();
  if (row >= tensor.size()) return false;
  for (int64_t i = 0; i < row; ++i) {
    if (tensor.at(i).toDouble() != 0 && tensor.at(i).toDouble() != 1) return false;
  }
  const double atOne = tensor.at(0).toDouble() == 0 ? std::sin(1.0) : std::cos(1.0);
  return std::abs(tensor.at(row).toDouble() - atOne) < kRounding;
}

bool isFixedTable(const Tensor& tensor) {
  constexpr int64_t kFewestInMask = 9;
  if (tensor.extents().size() < 2) return false;
  const std::set<double> distinct = distinctValuesOf(tensor);
  return std::ranges::any_of(distinct, [](double value) { return std::isinf(value); }) ||
         (distinct.size() == 2 && tensor.size() >= kFewestInMask) || holdsSines(tensor);
}

class Survey {
 public:
  Survey(std::vector<Initializer>& initializers, const onnx::GraphProto& graph, Mode mode)
      : mode_(mode) {
    for (const auto& input : graph.input()) untouched_.insert(input.name());
    for (Initializer& initializer : initializers) {
      sources_[initializer.name] = {&initializer};
      untouched_.erase(initializer.name);
    }
  }

  /// Raises each initializer's role to what the graph's nodes make of it.
  void visit(const onnx::GraphProto& graph) {
    for (const int index : executionOrder(graph.node())) {
      const onnx::NodeProto& node = graph.node(index);
      for (const onnx::AttributeProto& attribute : node.attribute()) {
        if (attribute.has_g()) visit(attribute.g());
      }
      if (node.op_type() != "Shape" && node.op_type() != "Size") visit(node);
    }
  }

 private:
  bool looksUpEmbedding(const onnx::NodeProto& node) const {
    if (node.op_type() != "Gather" || node.input().empty()) return false;
    const auto found = sources_.find(node.input(0));
    return found != sources_.end() && std::ranges::any_of(found->second, [](const Initializer* it) {
             return it->tensor.extents().size() > 1;
           });
  }

  void visit(const onnx::NodeProto& node) {
    const std::string& op = node.op_type();
    const bool isLayer = isAmong(kLayers, op) || looksUpEmbedding(node);
    const bool moves = isAmong(kMoves, op) && !isLayer;
    const auto isInput = [&](const std::string& name) { return untouched_.contains(name); };
    const bool preparesInput =
        (moves || isAmong(kArithmetic, op)) && std::ranges::any_of(node.input(), isInput) &&
        std::ranges::none_of(node.input(), [&](const std::string& name) {
          return layered_.contains(name) || (moves && sources_.contains(name));
        });
    std::set<Initializer*> moved;
    for (int position = 0; position < node.input_size(); ++position) {
      const auto found = sources_.find(node.input(position));
      if (found == sources_.end()) continue;
      for (Initializer* initializer : found->second) {
        if (moves && (position == 0 || op == "Concat")) moved.insert(initializer);
        const Role role =
            moves || preparesInput ? Role::Table : roleAt(node, position, *initializer);
        initializer->role = std::max(initializer->role, role);
      }
    }
    for (const std::string& output : node.output()) {
      if (!moved.empty()) sources_[output] = moved;
      if (preparesInput) untouched_.insert(output);
      if (op == "MatMul") products_.insert(output);
      if (isLayer || std::ranges::any_of(node.input(), [&](const std::string& name) {
            return layered_.contains(name);
          })) {
        layered_.insert(output);
      }
    }
  }

  Role roleAt(const onnx::NodeProto& node, int position, const Initializer& initializer) const {
    const std::string& op = node.op_type();
    const Tensor& tensor = initializer.tensor;
    if (op == "BatchNormalization" && position >= 3) {
      const bool declared = node.output_size() > 1 && !node.output(1).empty();
      return trains(mode_, declared) ? Role::RunningStatistic : Role::Statistic;
    }
    const bool isFirstState = isAmong(kRecurrent, op) && (position == 5 || position == 6);
    if (isFirstState && distinctValuesOf(tensor) == std::set{0.0}) return Role::Table;
    if (isAmong(kLayers, op) && !tensor.extents().empty()) return Role::Weight;
    if (tensor.size() == 1) {
      // A dense layer with one unit has a bias of one element.
      const bool isBias = op == "Add" && !tensor.extents().empty() && node.input_size() == 2 &&
                          products_.contains(node.input(1 - position));
      return isBias ? Role::Weight : Role::Scalar;
    }
    return (isAmong(kConfigured, op) && position > 0) || isFixedTable(tensor) ? Role::Table
                                                                              : Role::Weight;
  }

  Mode mode_;
  /// The initializers whose elements a tensor holds.
  std::map<std::string, std::set<Initializer*>> sources_;
  /// Tensors that are the model's inputs but for shifts and scales, and those that follow a layer.
  std::set<std::string> untouched_;
  std::set<std::string> layered_;
  std::set<std::string> products_;
};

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
  frontend::Survey(result.all, model.graph(), mode).visit(model.graph());
  for (const auto& entry : model.metadata_props()) {
    if (entry.key() == "trainable") result.trainable = frontend::splitNames(entry.value());
  }
  return result;
}

}  // namespace salicon
