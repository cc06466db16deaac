#include "frontend/boundary/encoder.h"

#include <algorithm>

#include "frontend/boundary/decoder.h"
#include "ir/graph/rewrite.h"
#include "ir/graph/sequences.h"
#include "ir/graph/weights.h"
#include "ir/support/error.h"

namespace salicon::frontend {
namespace {

bool isEncodedLength(Expr extent) {
  return extent.kind() == ExprKind::Symbol && extent.name() == Decoder::kEncodedLength;
}

/// Whether it shows the same weights at every step, as a slice at the position does not.
bool showsFixedWeights(Value value) {
  for (; value->as<View>(); value = value->operands[0]) {
    if (!std::ranges::all_of(symbolsOf(value), isEncodedLength)) return false;
  }
  return isFromWeights(value);
}

/// The step's inputs from the encoder, and the layers on them, such as those of keys and values.
ValueMap<bool> findEncoded(const Graph& step) {
  ValueMap<bool> isEncoded(step);
  for (Value input : step.givenInputs()) isEncoded[input] = isFromEncoder(input->as<Input>()->name);
  const auto follows = [&](Value in) -> bool { return isEncoded[in]; };
  const auto isAtHand = [&](Value in) { return follows(in) || showsFixedWeights(in); };
  const auto suitsState = [](Expr extent) {
    return extent.isConstant() || isEncodedLength(extent);
  };
  for (Value node : step.nodes()) {
    if (!node->as<Contract>() && !node->as<Map>() && !node->asView<Reshape>()) continue;
    isEncoded[node] = std::ranges::any_of(node->operands, follows) &&
                      std::ranges::all_of(node->operands, isAtHand) &&
                      std::ranges::all_of(node->shape(), suitsState);
  }
  return isEncoded;
}

/// The last of those, which the rest of the step reads.
std::vector<Value> findKept(const Graph& step) {
  const ValueMap<bool> isEncoded = findEncoded(step);
  const Uses uses(step);
  std::vector<Value> kept;
  std::ranges::copy_if(step.nodes(), std::back_inserter(kept), [&](Value node) {
    return isEncoded[node] &&
           (uses.isOutput(node) ||
            std::ranges::any_of(uses.users(node), [&](Value user) { return !isEncoded[user]; }));
  });
  return kept;
}

int positionOf(const Graph& graph, Value input) {
  return static_cast<int>(std::ranges::find(graph.inputs(), input) - graph.inputs().begin());
}

Value zerosOf(Builder& b, const TensorType& type) {
  return b.broadcast(b.scalar(type.dtype, 0), type.shape);
}

/// The outputs of a part of the decoder, whose inputs from the encoder `find` gives by name.
/// Nothing that is wanted of it depends on the others.
std::vector<Value> applyToEncoded(Builder& b, const Graph& part, Expr length,
                                  const std::function<Value(const std::string&)>& find) {
  const std::vector<Expr> dimensions = part.dimensions();
  const Graph fixed = substitute(part, [&](Expr symbol) {
    if (isEncodedLength(symbol)) return length;
    return std::ranges::count(dimensions, symbol) > 0 ? symbol.bounds().min : symbol;
  });
  std::vector<Value> operands;
  for (Value input : fixed.inputs()) {
    const std::string& name = input->as<Input>()->name;
    const Value given = isFromEncoder(name) ? find(name) : nullptr;
    if (given && given->type != input->type) {
      refuse(ErrorCode::OptionMismatch,
             "the decoder's input '{}' is {}, and the encoder leads to {}", name,
             toString(input->type), toString(given->type));
    }
    operands.push_back(given ? given : zerosOf(b, input->type));
  }
  return inlineGraph(b.graph(), fixed, operands);
}

}  // namespace

Expr EncoderAndDecoder::lengthOf(const Graph& encoder) {
  const Value results = encoder.outputs().front().value;
  if (results->rank() != 3 || results->shape()[0] != 1 || encoder.binderOf(results->shape()[1]) ||
      encoder.givenInputs() != encoder.inputs()) {
    refuse(ErrorCode::OptionMismatch,
           "--encoder needs a model without random numbers whose first output is [1, positions, "
           "features], by its inputs' shapes alone, and this one's is {}",
           toString(results->type));
  }
  return results->shape()[1];
}

Graph EncoderAndDecoder::decodingEntry() const {
  const std::vector<Value> kept = findKept(step);
  const ValueMap<bool> isEncoded = findEncoded(step);
  Graph result;
  Builder b(result);
  ValueMap<Value> twins(step);
  std::vector<Value> state;
  for (Value node : step.nodes()) {
    b.setAttributes(node->attributes);
    if (!isEncoded[node]) twins[node] = b.copy(node, twinsOf(node->operands, twins));
    if (std::ranges::count(kept, node) == 0) continue;
    const DType dtype = isFloat(node->dtype()) ? keptAs.value_or(node->dtype()) : node->dtype();
    const std::string name =
        node->as<Input>() ? node->as<Input>()->name : fmt::format("encoded.{}", state.size());
    twins[node] = b.cast(state.emplace_back(b.input(name, {dtype, node->shape()})), node->dtype());
  }
  copyShapeGuards(step, result);
  // Its one element is there once the encoder has run.
  const Expr encoderRuns = Expr::symbol("encoder_runs", {0, 1});
  state.push_back(b.input(kHasEncoded, {DType::Bool, {encoderRuns}}));
  result.addShapeGuard(
      {less(0, encoderRuns),
       "the decoder has nothing to attend to\n  try: run the entry 'encode' first"});

  for (const auto& [name, value, replaces] : step.outputs()) {
    result.addOutput(name, twins[value],
                     replaces ? std::optional(positionOf(result, twins[step.inputs()[*replaces]]))
                              : std::nullopt);
  }
  for (Value input : state)
    result.addOutput(input->as<Input>()->name, input, positionOf(result, input));
  return withoutRedundantNodes(result);
}

Graph EncoderAndDecoder::encodingEntry() const {
  Graph result;
  Builder b(result);
  std::vector<Value> operands;
  for (Value input : encoder.inputs()) {
    b.setAttributes(input->attributes);
    const bool isMask = isAttentionMask(input->as<Input>()->name) &&
                        std::ranges::count(encoder.inputs(), input->shape(), &Node::shape) > 1;
    operands.push_back(isMask ? b.broadcast(b.scalar(input->dtype(), 1), input->shape())
                              : b.copy(input, {}));
  }
  const Value results = inlineGraph(result, encoder, operands).front();
  const Expr length = lengthOf(encoder);

  std::map<std::string, Value> cross;
  if (crossCache) {
    const auto find = [&](const std::string& name) {
      return std::ranges::count(crossCache->outputs(), name, &Output::name) > 0 ? nullptr : results;
    };
    const Graph needed = withoutRedundantNodes(*crossCache);
    for (const Uses uses(needed); Value input : needed.inputs()) {
      const std::string& name = input->as<Input>()->name;
      if (uses.users(input).empty() || (isFromEncoder(name) && find(name))) continue;
      refuse(ErrorCode::OptionMismatch,
             "--encoder needs a cache of the encoder's results that does not depend on '{}'", name);
    }
    for (size_t i = 0; Value each : applyToEncoded(b, needed, length, find))
      cross[crossCache->outputs()[i++].name] = each;
  }
  Graph keeping = copyOf(step);
  for (Value each : findKept(keeping)) keeping.addOutput("", each);
  std::vector<Value> next = applyToEncoded(b, keeping, length, [&](const std::string& name) {
    return cross.contains(name) ? cross.at(name) : results;
  });
  next.push_back(b.broadcast(b.scalar(DType::Bool, 1), {1}));

  // The other entry's outputs are the step's, then what is kept, and last the flag.
  const Graph decoding = decodingEntry();
  for (int position = 0; Value input : decoding.inputs()) {
    const Output* output = decoding.replacementOf(position++);
    if (!output) continue;
    b.setAttributes(input->attributes);
    const int old = positionOf(result, b.copy(input, {}));
    const auto index = static_cast<size_t>(output - decoding.outputs().data());
    TensorType empty = input->type;
    for (Expr& extent : empty.shape) extent = extent.bounds().min;
    result.addOutput(
        output->name,
        index < step.outputs().size() ? zerosOf(b, empty) : b.cast(next[index], input->dtype()),
        old);
  }
  return withoutRedundantNodes(result);
}

}  // namespace salicon::frontend
