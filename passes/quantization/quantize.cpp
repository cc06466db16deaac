#include "passes/quantization/quantize.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>

#include "ir/graph/rewrite.h"
#include "passes/quantization/layer.h"
#include "passes/quantization/rounding.h"

namespace salicon {
namespace {

using Type = QuantizeOptions::Type;

/// A smaller table is no vocabulary, and has little to save.
constexpr int64_t kSmallestVocabulary = 4096;
constexpr int64_t kNarrowestEmbedding = 128;
/// The most relative error that one fixed range may add to a layer's result. A matmul that is
/// refused one still runs on bytes, and a convolution does not.
constexpr double kMostErrorOfMatmul = 0.02;
constexpr double kMostErrorOfConvolution = 0.08;

/// What becomes of a layer.
struct Decision {
  Layer layer;
  Moments columns;
  RoundedWeights weights;
  std::optional<ActivationGrid> input;
  /// A table that is the same matrix, as a tied embedding is.
  std::vector<Layer> tied;

  double weightNoise() const { return weights.signal > 0 ? weights.noise / weights.signal : 0; }
  /// The columns' mean square is 1, so the input's noise has the same units.
  double inputNoise() const {
    return input && weights.signal > 0 ? input->noise * weights.squares / weights.signal : 0;
  }
};

Value roundedTo(Builder& b, Value x, const ActivationGrid& grid) {
  const Value steps = b.mul(x, 1 / grid.scale);
  if (grid.codes != DType::U8)
    return b.mul(b.cast(b.cast(steps, grid.codes), DType::F32), grid.scale);
  const Value whole = b.map(Opcode::Round, {steps});
  if (grid.zero == 0) return b.mul(b.cast(b.cast(whole, DType::U8), DType::F32), grid.scale);
  const Value zero = b.cast(b.scalar(DType::U8, grid.zero), DType::F32);
  return b.mul(b.sub(b.cast(b.cast(b.add(whole, zero), DType::U8), DType::F32), zero), grid.scale);
}

/// What is left of a value without its bias.
Value layerBefore(Value value) {
  while (value->isMap(Opcode::Add) && value->operands[1]->foldable) value = value->operands[0];
  return value;
}

class Quantizer {
 public:
  Quantizer(const Graph& graph, const QuantizeOptions& options,
            std::span<const Statistics> statistics)
      : graph_(graph), options_(options) {
    std::vector<Layer> tables;
    for (size_t next = 0; const Layer& layer : Layer::allOf(graph)) {
      if (layer.kind() == Layer::Kind::Table) {
        tables.push_back(layer);
      } else {
        decide(layer, layer.hasInput() && next < statistics.size() ? &statistics[next++] : nullptr);
      }
    }
    widenSensitive();
    for (const Layer& table : tables) decideTable(table);
  }

  Graph apply(std::vector<QuantizedLayer>& layers) const {
    std::map<Value, std::pair<const Layer*, const Decision*>> decisionOf;
    // A residual connection adds what the convolutions read, so that only the bytes are stored.
    std::map<Value, ActivationGrid> residuals;
    for (const Decision& each : decisions_) {
      const Value node = each.layer.node();
      decisionOf[node] = {&each.layer, &each};
      for (const Layer& table : each.tied) decisionOf[table.node()] = {&table, &each};
      if (each.input && each.input->codes == DType::U8 && node->asComposite<Convolution>())
        residuals[node->operands[0]] = *each.input;
      layers.push_back({node->origin(),
                        toString(each.weights.format) + (each.input ? ", with a fixed range" : ""),
                        each.weights.codes.size(),
                        std::sqrt(each.weightNoise() + each.inputNoise())});
    }
    const Pass inBody = [&](const Graph& body) { return quantize(body, options_, {}, layers); };
    return rewrite(graph_, [&](Builder& b, Value node, std::vector<Value> operands) -> Value {
      if (node->hasBodies()) {
        return b.graph().append(withBodies(node->op, inBody), operands, node->type,
                                node->attributes);
      }
      for (size_t i = 0;
           node->isMap(Opcode::Add) && !node->attributes.keepsFp32 && i < operands.size(); ++i) {
        const auto grid = residuals.find(node->operands[i]);
        const auto branch = decisionOf.find(layerBefore(node->operands[1 - i]));
        if (grid != residuals.end() && branch != decisionOf.end() && branch->second.second->input)
          operands[i] = roundedTo(b, operands[i], grid->second);
      }
      const auto found = decisionOf.find(node);
      if (found == decisionOf.end()) return b.copy(node, operands);
      const auto [layer, decision] = found->second;
      operands[layer->weightsOperand()] = layer->fromMatrix(b, decision->weights.dequantized(b));
      if (decision->input && layer->hasInput())
        operands[0] = roundedTo(b, operands[0], *decision->input);
      Attributes attributes = node->attributes;
      attributes.allowsInt8 = layer->hasInput() && decision->weights.format.groupSize > 0;
      return b.graph().append(node->op, operands, node->type, attributes);
    });
  }

 private:
  /// For a layer whose input has no fixed range.
  WeightFormat formatFor(const Layer& layer, Type type) const {
    if (type == Type::Float8) return {DType::F8E4M3FN};
    if (layer.kind() == Layer::Kind::Convolution || layer.columns() % options_.groupSize != 0)
      return {DType::I8};
    return {type == Type::Int4 ? DType::U4 : DType::U8, options_.groupSize};
  }

  void decide(const Layer& layer, const Statistics* seen) {
    const Tensor matrix = layer.matrix();
    Decision decision{layer, layer.columnMoments(seen ? seen->moments() : Moments())};
    const bool isConvolution = layer.kind() == Layer::Kind::Convolution;
    const bool isFloat8 = options_.type == Type::Float8;
    if (seen && layer.node()->dtype() == DType::F32 &&
        (isConvolution || (options_.fixesMatmulRanges && options_.type != Type::Int4))) {
      decision.input = seen->bestGrid(isFloat8 ? DType::F8E4M3FN : DType::U8);
    }
    const auto roundAs = [&](const WeightFormat& format) {
      std::optional<RoundedWeights> rounded = roundWeights(matrix, decision.columns, format);
      if (rounded) decision.weights = std::move(*rounded);
      return rounded.has_value();
    };
    if (decision.input) {
      if (!roundAs({isFloat8 ? DType::F8E4M3FN : DType::I8, 0,
                    options_.sumsInI16 && !isFloat8 ? layer.channelStride() : 0}))
        return;
      const double most = isConvolution ? kMostErrorOfConvolution : kMostErrorOfMatmul;
      if (!isFloat8 && decision.inputNoise() > most * most) decision.input.reset();
    }
    if (decision.input || roundAs(formatFor(layer, options_.type)))
      decisions_.push_back(std::move(decision));
  }

  /// Gives 8 bits to the layers that shed the most error for each byte that it costs.
  void widenSensitive() {
    std::vector<Decision*> narrow;
    double room = 0;
    for (Decision& each : decisions_) {
      if (each.weights.format.codes != DType::U4 || each.layer.isShared()) continue;
      narrow.push_back(&each);
      room += options_.wideShare * static_cast<double>(each.weights.codes.size());
    }
    std::ranges::stable_sort(narrow, std::greater(), [](const Decision* it) {
      return it->weightNoise() / static_cast<double>(it->weights.codes.size());
    });
    for (Decision* each : narrow) {
      const auto size = static_cast<double>(each->weights.codes.size());
      if (size > room) continue;
      room -= size;
      const WeightFormat wide = formatFor(each->layer, Type::Int8);
      each->weights = roundWeights(each->layer.matrix(), each->columns, wide).value();
    }
  }

  /// A table shares the codes of the layer that it is tied to. Otherwise it has 8 bits, since
  /// reading a row costs little and all that follows depends on it.
  void decideTable(const Layer& table) {
    const Tensor matrix = table.matrix();
    for (Decision& each : decisions_) {
      if (each.weights.codes.extents() == matrix.extents() &&
          std::memcmp(each.layer.matrix().data(), matrix.data(), matrix.bytes()) == 0) {
        return each.tied.push_back(table);
      }
    }
    if (table.rows() < kSmallestVocabulary || table.columns() < kNarrowestEmbedding) return;
    const Moments columns = table.columnMoments({});
    if (auto rounded = roundWeights(matrix, columns, formatFor(table, Type::Int8)))
      decisions_.push_back({table, columns, std::move(*rounded)});
  }

  const Graph& graph_;
  const QuantizeOptions& options_;
  std::vector<Decision> decisions_;
};

}  // namespace

Graph withLayerInputs(const Graph& graph) {
  Graph result = copyOf(graph);
  Builder b(result);
  for (const Layer& layer : Layer::allOf(graph)) {
    if (!layer.hasInput()) continue;
    const Value input = result.nodes()[layer.node()->operands[0]->id];
    b.setAttributes(layer.node()->attributes);
    result.addOutput(fmt::format("seen#{}", result.outputs().size()), layer.byChannel(b, input));
  }
  return result;
}

Graph quantize(const Graph& graph, const QuantizeOptions& options,
               std::span<const Statistics> statistics, std::vector<QuantizedLayer>& layers) {
  return Quantizer(graph, options, statistics).apply(layers);
}

}  // namespace salicon
