#include "frontend/importer/unread.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

namespace salicon::frontend {
namespace {

struct Harmless {
  std::string_view attribute;
  /// The operators that may have it, or none if any may.
  std::array<std::string_view, 5> operators;
};

/// The attributes that change no result, whatever their value.
constexpr std::array kHarmless{
    // Hints about storage and speed.
    Harmless{"consumed_inputs", {}},
    Harmless{"nodes_hitrates",
             {"ai.onnx.ml.TreeEnsemble", "ai.onnx.ml.TreeEnsembleClassifier",
              "ai.onnx.ml.TreeEnsembleRegressor"}},
    Harmless{"nodes_hitrates_as_tensor",
             {"ai.onnx.ml.TreeEnsembleClassifier", "ai.onnx.ml.TreeEnsembleRegressor"}},
    // Leave to do less than is always done: to round intermediate values, or not to sort.
    Harmless{"accuracy_level", {"com.microsoft.QMoE"}},
    Harmless{"sorted", {"TopK"}},
    Harmless{"stash_type",
             {"GroupNormalization", "LayerNormalization", "Range", "RMSNormalization",
              "SimplifiedLayerNormalization"}},
    // What the node's inputs and outputs already say.
    Harmless{"broadcast", {"Gemm"}},
    Harmless{"dtype", {"SequenceEmpty"}},
    Harmless{"output_sequence", {"GRU", "LSTM", "RNN"}},
    Harmless{"spatial", {"BatchNormalization"}},
    Harmless{"type", {"Optional"}},
    // Declared, and read by no runtime.
    Harmless{"mask_index_type", {"com.microsoft.EmbedLayerNormalization"}},
    Harmless{"multi_class", {"ai.onnx.ml.LinearClassifier"}},
    Harmless{"scale", {"com.microsoft.RotaryEmbedding"}},
};

bool isHarmless(std::string_view name, std::string_view attribute) {
  // ONNX's checker leaves these names to tools, for their own notes.
  if (attribute.starts_with("__")) return true;
  return std::ranges::any_of(kHarmless, [&](const Harmless& entry) {
    return entry.attribute == attribute &&
           (entry.operators[0].empty() || std::ranges::count(entry.operators, name) > 0);
  });
}

}  // namespace

void requireAllRead(std::string_view name, const OnnxNode& node) {
  requireHarmless(name, node.unreadAttributes());
  const std::vector<int> inputs = node.unreadInputs();
  if (inputs.size() == 1)
    refuse(ErrorCode::UnsupportedOperator, "input {} is not supported", inputs[0]);
  if (!inputs.empty())
    refuse(ErrorCode::UnsupportedOperator, "inputs {} are not supported", fmt::join(inputs, ", "));
}

void requireHarmless(std::string_view name, Texts attributes) {
  std::erase_if(attributes, [&](const std::string& each) { return isHarmless(name, each); });
  if (attributes.size() == 1)
    refuse(ErrorCode::UnsupportedOperator, "attribute '{}' is not supported", attributes[0]);
  if (!attributes.empty())
    refuse(ErrorCode::UnsupportedOperator, "attributes '{}' are not supported",
           fmt::join(attributes, "', '"));
}

}  // namespace salicon::frontend
