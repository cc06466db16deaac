#include "frontend/initializer_uses.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "frontend/onnx/node_order.h"

namespace salicon::frontend {
namespace {

bool isAmong(std::span<const std::string_view> operators, std::string_view op) {
  return std::ranges::find(operators, op) != operators.end();
}

/// Operators that hand on their first input's elements, or for a Concat those of all.
constexpr auto kMoves = std::to_array<std::string_view>(
    {"Cast", "CastLike", "Concat", "Expand", "Flatten", "Gather", "Identity", "Reshape", "Slice",
     "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"});
/// Layers whose weight may be on either side.
constexpr auto kMatmuls =
    std::to_array<std::string_view>({"Einsum", "FusedGemm", "FusedMatMul", "Gemm", "MatMul"});
/// Layers whose inputs after the first are their weights.
constexpr auto kLayers = std::to_array<std::string_view>(
    {"BatchNormalization", "BiasGelu", "Conv", "ConvTranspose", "DeformConv", "FastGelu",
     "FusedConv", "GroupNormalization", "GRU", "InstanceNormalization", "LayerNormalization",
     "LSTM", "PRelu", "RMSNormalization", "RNN", "SimplifiedLayerNormalization",
     "SkipLayerNormalization", "SkipSimplifiedLayerNormalization"});
/// Layers whose third input is a bias, which an exporter may add in a node of its own instead.
constexpr auto kBiased =
    std::to_array<std::string_view>({"Conv", "ConvTranspose", "Einsum", "Gemm", "MatMul"});
constexpr auto kRecurrent = std::to_array<std::string_view>({"GRU", "LSTM", "RNN"});
constexpr auto kArithmetic = std::to_array<std::string_view>({"Add", "Div", "Mul", "Sub"});
/// Operators whose inputs after the first only say what to do with it.
constexpr auto kConfigured = std::to_array<std::string_view>(
    {"NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss", "DequantizeLinear", "Dropout", "Pad",
     "QuantizeLinear", "Resize", "RotaryEmbedding", "Upsample"});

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

/// A mask or a table of sines is looked up just as an embedding is. Such values raise a doubt, and
/// never settle one.
bool mayBeComputed(const Tensor& table) {
  constexpr int64_t kFewestInMask = 9;
  return (table.size() >= kFewestInMask && distinctValuesOf(table).size() == 2) ||
         holdsSines(table);
}

bool isPerChannel(const Tensor& tensor) {
  return std::ranges::count_if(tensor.extents(), [](int64_t extent) { return extent != 1; }) <= 1;
}

/// How far a tensor is through a layer that an exporter spelled out in several nodes.
enum class Stage : uint8_t {
  None,
  /// One of the model's inputs, but for shifts and scales.
  Input,
  Variance,
  Deviation,
  /// Divided by a deviation, and not yet scaled.
  Normalized,
  Scaled,
  /// A matmul or a convolution that has no bias yet.
  Unbiased,
};

/// What is known of one of the graph's tensors.
struct Facts {
  /// The initializers whose elements it holds.
  std::set<Initializer*> sources;
  /// Whether they are repeated or joined with data, as a layer's weights never are.
  bool isMixed = false;
  /// The initializers that a matmul multiplied to make it, with no bias since.
  std::set<Initializer*> factors;
  Stage stage = Stage::None;
};

class Survey {
 public:
  Survey(std::vector<Initializer>& initializers, const onnx::GraphProto& graph, Mode mode,
         const std::set<std::string>& attributes)
      : mode_(mode), attributes_(attributes) {
    for (const auto& input : graph.input()) facts_[input.name()].stage = Stage::Input;
    for (const auto& tensor : graph.initializer()) facts_.erase(tensor.name());
    for (Initializer& each : initializers) facts_[each.name].sources = {&each};
    visit(graph);
    // Rotary and Fourier embeddings multiply positions by fixed frequencies.
    for (Initializer* each : frequencies_) each->role = std::min(each->role, Role::Doubtful);
  }

 private:
  void visit(const onnx::GraphProto& graph) {
    for (const int index : executionOrder(graph.node())) {
      const onnx::NodeProto& node = graph.node(index);
      for (const onnx::AttributeProto& attribute : node.attribute()) {
        if (attribute.has_g()) visit(attribute.g());
      }
      if (node.op_type() != "Shape" && node.op_type() != "Size") visit(node);
    }
    for (const auto& output : graph.output()) {
      for (Initializer* each : facts_[output.name()].sources) raise(*each, unclaimed(*each));
    }
  }

  void visit(const onnx::NodeProto& node) {
    const std::string& op = node.op_type();
    const bool moves = isAmong(kMoves, op) && !looksUpEmbedding(node);
    Facts result = {.isMixed = op == "Expand" || op == "Tile", .stage = stageAfter(node)};
    for (int position = 0; position < node.input_size(); ++position) {
      const Facts& input = at(node, position);
      if (moves && position > 0 && op != "Concat") break;
      if (moves || op == "Mul") result.factors.insert(input.factors.begin(), input.factors.end());
      if (op == "Sin" || op == "Cos") {
        frequencies_.insert(input.factors.begin(), input.factors.end());
      }
      result.isMixed |= input.isMixed || input.sources.empty();
      for (Initializer* each : input.sources) {
        if (moves) result.sources.insert(each);
        if (isAmong(kMatmuls, op) && at(node, 2).sources.empty()) result.factors.insert(each);
        raise(*each, moves ? Role::Unused : roleAt(node, position, *each));
      }
    }
    for (const std::string& output : node.output()) {
      if (!output.empty()) facts_[output] = result;
    }
  }

  const Facts& at(const onnx::NodeProto& node, int position) {
    return facts_[position < node.input_size() ? node.input(position) : ""];
  }

  static void raise(Initializer& initializer, Role role) {
    initializer.role = std::max(initializer.role, role);
  }

  bool looksUpEmbedding(const onnx::NodeProto& node) {
    const auto isAxis = [](const auto& each) { return each.name() == "axis" && each.i() != 0; };
    const auto isMatrix = [](const Initializer* each) {
      return each->tensor.extents().size() == 2;
    };
    return node.op_type() == "Gather" && std::ranges::none_of(node.attribute(), isAxis) &&
           std::ranges::any_of(at(node, 0).sources, isMatrix);
  }

  Stage stageAfter(const onnx::NodeProto& node) {
    const std::string& op = node.op_type();
    const auto reads = [&](Stage stage) {
      return at(node, 0).stage == stage || at(node, 1).stage == stage;
    };
    const bool hasWeight = !at(node, 0).sources.empty() || !at(node, 1).sources.empty();
    if (isAmong(kMoves, op)) return op == "Concat" ? Stage::None : at(node, 0).stage;
    if (isAmong(kBiased, op) && hasWeight) {
      return node.input_size() > 2 && !node.input(2).empty() ? Stage::None : Stage::Unbiased;
    }
    if (op == "ReduceMean" || (op == "Add" && reads(Stage::Variance))) return Stage::Variance;
    if ((op == "Sqrt" || op == "Pow") && reads(Stage::Variance)) {
      return op == "Sqrt" ? Stage::Deviation : Stage::Normalized;
    }
    if ((op == "Div" || op == "Reciprocal") && reads(Stage::Deviation)) return Stage::Normalized;
    if (op == "Mul" && reads(Stage::Normalized)) {
      return hasWeight ? Stage::Scaled : Stage::Normalized;
    }
    // TensorFlow scales the reciprocal deviation, and multiplies the mean by that.
    if (op == "Mul" && reads(Stage::Scaled) && reads(Stage::Variance)) return Stage::Scaled;
    return isAmong(kArithmetic, op) && at(node, 0).stage == Stage::Input ? Stage::Input
                                                                         : Stage::None;
  }

  bool isLayersOwn(const onnx::NodeProto& node, int position, const Tensor& tensor) {
    const std::string& op = node.op_type();
    if (at(node, position).isMixed || tensor.extents().empty()) return false;
    if (op == "Gather") return position == 0 && !mayBeComputed(tensor);
    if (isAmong(kLayers, op)) return position > 0;
    // A vector on the left, or in an Einsum, is as likely to make an outer product.
    if (isAmong(kMatmuls, op)) {
      return tensor.extents().size() > 1 || (position > 0 && op != "Einsum");
    }
    if (position > 1 || !isPerChannel(tensor)) return false;
    const Stage other = at(node, 1 - position).stage;
    if (op == "Mul") return other == Stage::Normalized && tensor.size() > 1;
    if (op == "Sub") return other == Stage::Scaled && position == 0;
    return op == "Add" && (other == Stage::Unbiased || other == Stage::Scaled);
  }

  Role roleAt(const onnx::NodeProto& node, int position, const Initializer& initializer) {
    const std::string& op = node.op_type();
    const Tensor& tensor = initializer.tensor;
    const bool isAttribute = attributes_.contains(initializer.name);
    if (op == "BatchNormalization" && position >= 3) {
      const bool declared = node.output_size() > 1 && !node.output(1).empty();
      return trains(mode_, declared) ? Role::RunningStatistic : Role::Statistic;
    }
    if (isAmong(kRecurrent, op) && (position == 5 || position == 6)) {
      const bool isLiteral = !isAttribute && distinctValuesOf(tensor) == std::set{0.0};
      return isLiteral ? Role::Table : Role::Doubtful;
    }
    if (isLayersOwn(node, position, tensor)) return Role::Weight;
    const bool standardizesImage = (op == "Sub" || op == "Div") && position == 1 &&
                                   at(node, 0).stage == Stage::Input && isPerChannel(tensor) &&
                                   (tensor.extents().size() >= 3 || !isAttribute);
    if (standardizesImage || (isAmong(kConfigured, op) && position > 0)) return Role::Table;
    return unclaimed(initializer);
  }

  /// The role of an initializer where no operator says what it is.
  Role unclaimed(const Initializer& initializer) const {
    const Tensor& tensor = initializer.tensor;
    if (tensor.size() == 1 && !attributes_.contains(initializer.name)) return Role::Scalar;
    // No step can move an infinity, as a mask has.
    const auto isInfinite = [](double value) { return std::isinf(value); };
    return std::ranges::any_of(distinctValuesOf(tensor), isInfinite) ? Role::Table : Role::Doubtful;
  }

  Mode mode_;
  const std::set<std::string>& attributes_;
  std::map<std::string, Facts> facts_;
  std::set<Initializer*> frequencies_;
};

}  // namespace

void judgeByUse(std::vector<Initializer>& initializers, const onnx::GraphProto& graph, Mode mode,
                const std::set<std::string>& attributes) {
  const Survey survey(initializers, graph, mode, attributes);
}

}  // namespace salicon::frontend
