#include "frontend/boundary/decoder.h"

#include <algorithm>
#include <ranges>

#include "frontend/boundary/cache_type.h"
#include "ir/eval/evaluator.h"
#include "ir/graph/rewrite.h"
#include "ir/support/error.h"

namespace salicon::frontend {
namespace {

/// Matmuls of this many rows run at full speed, and their arena is small beside the weights.
constexpr int64_t kChunk = 512;

enum class Role : uint8_t { Mask, Positions, CacheSwitch, Other };

Role roleOf(const std::string& input) {
  const auto has = [&](std::string_view word) { return input.find(word) != std::string::npos; };
  // Other masks, such as one of padding, may have ones for what is hidden.
  return isAttentionMask(input) ? Role::Mask
         : has("position")      ? Role::Positions
         : has("use_cache")     ? Role::CacheSwitch
                                : Role::Other;
}

/// ".0.key" of "past_key_values.0.key" and of "present.0.key".
std::string_view placeInCache(std::string_view name) {
  for (const std::string_view word :
       {"past_key_values", "present_key_values", "past", "present", "new_past_key_values"}) {
    if (name.starts_with(word)) return name.substr(word.size());
  }
  return name;
}

/// Each output with the input that it replaces: by their names, or else by their order.
std::vector<std::pair<std::string, std::string>> pairCaches(
    const std::vector<std::string>& outputs, const std::vector<std::string>& inputs) {
  std::vector<std::pair<std::string, std::string>> pairs;
  std::vector<std::string> unpaired;
  for (const std::string& input : inputs) {
    const auto output = std::ranges::find(outputs, placeInCache(input), placeInCache);
    if (output == outputs.end()) {
      unpaired.push_back(input);
    } else {
      pairs.emplace_back(*output, input);
    }
  }
  if (unpaired.empty()) return pairs;
  if (const auto found = std::ranges::find_if(unpaired, isFromEncoder); found != unpaired.end()) {
    throw Error(ErrorCode::OptionMismatch, "input '{}' comes from an encoder", *found)
        .withOption({"encoder", "FILE"}, "with the encoder's model");
  }
  if (!pairs.empty() || outputs.size() != inputs.size()) {
    throw Error(ErrorCode::OptionMismatch, "--decoder does not know what to give input '{}'",
                unpaired.front())
        .withOption({"state", "OUTPUT=INPUT"}, "for each part of the cache")
        .withOption({"const", "FILE", unpaired.front()});
  }
  for (size_t i = 0; i < inputs.size(); ++i) pairs.emplace_back(outputs[i], inputs[i]);
  return pairs;
}

std::map<std::string, std::string> pairCrossCache(const std::vector<std::string>& outputs,
                                                  const std::vector<std::string>& inputs) {
  if (std::ranges::none_of(inputs, isFromEncoder)) {
    refuse(ErrorCode::OptionMismatch,
           "--encoder needs a decoder with an input such as 'encoder_hidden_states'");
  }
  const bool isMerged = std::ranges::count(inputs, Role::CacheSwitch, roleOf) > 0;
  std::map<std::string, std::string> pairs;
  for (const std::string& input : inputs) {
    if (!isFromEncoder(input) || placeInCache(input) == input) continue;
    const auto output = std::ranges::find(outputs, placeInCache(input), placeInCache);
    if (output == outputs.end() || !isMerged) {
      throw Error(ErrorCode::OptionMismatch, "the decoder takes '{}', and cannot compute it", input)
          .withAdvice("Optimum's decoder_model_merged.onnx, which can");
    }
    pairs[*output] = input;
  }
  return pairs;
}

[[noreturn]] void refuseContext(int64_t tokens, std::string_view reason) {
  throw Error(ErrorCode::OptionMismatch, "the model would fail before it has {} tokens: {}", tokens,
              reason)
      .withOption({"decoder", "TOKENS"}, "with no more than the model's own context");
}

/// A table of positions, or a guard, that the run which fills the context would go beyond.
void requireRunnable(const Graph& lastRun, int64_t tokens) {
  for (const ShapeGuard& guard : lastRun.shapeGuards()) {
    if (guard.condition == 0) refuseContext(tokens, guard.message);
  }
  for (Value node : lastRun.nodes()) {
    if (!node->as<Check>() || !node->foldable) continue;
    try {
      fold(node);
    } catch (const Error& error) {
      refuseContext(tokens, error.what());
    }
  }
}

}  // namespace

bool isAttentionMask(std::string_view name) {
  return name == "mask" || name.find("attention_mask") != std::string_view::npos;
}

bool isFromEncoder(std::string_view name) {
  return name.starts_with("encoder_") || name.find(".encoder.") != std::string_view::npos;
}

Decoder::Decoder(std::vector<std::string> inputs, std::vector<std::string> outputs,
                 std::map<std::string, int64_t> headSizes, const ImportOptions& given, Part part)
    : options_(given),
      part_(part),
      keepsLastToken_(given.outputs.empty()),
      headSizes_(std::move(headSizes)) {
  if (!given.encoder.empty()) {
    crossCache_ = pairCrossCache(outputs, inputs);
    std::erase_if(inputs, isFromEncoder);
    std::erase_if(outputs, isFromEncoder);
  }
  std::erase_if(inputs, [&](const std::string& name) {
    return roleOf(name) != Role::Other || given.constants.contains(name);
  });
  if (inputs.size() < 2 || outputs.size() < 2) {
    throw Error(ErrorCode::OptionMismatch,
                "--decoder needs a model that takes tokens and a cache, and gives logits and the "
                "next cache")
        .withAdvice("export it with its cache, as Optimum's text-generation-with-past does");
  }
  const auto take = [](std::vector<std::string>& names, const char* usual) {
    const auto found = std::ranges::find(names, usual);
    const auto taken = found == names.end() ? names.begin() : found;
    std::string name = *taken;
    names.erase(taken);
    return name;
  };
  tokens_ = take(inputs, "input_ids");
  const std::string logits = take(outputs, "logits");
  if (keepsLastToken_) options_.outputs = {logits};
  if (given.state.empty()) options_.state = pairCaches(outputs, inputs);
  if (part == Part::CrossCache) {
    options_.state.clear();
    options_.outputs.clear();
    std::ranges::copy(std::views::keys(crossCache_), std::back_inserter(options_.outputs));
  }
  const int64_t context = *given.decoder;
  if (given.dimensions.contains(kPastTokens)) {
    refuse(ErrorCode::OptionMismatch, "--decoder bounds '{}' itself, so --dim cannot", kPastTokens);
  }
  options_.dimensions.emplace(kPastTokens, Interval{0, context});
  options_.dimensions.emplace(kNewTokens,
                              Interval{1, keepsLastToken_ ? std::min(context, kChunk) : context});
}

Expr Decoder::dimension(const std::string& name) const {
  const Interval bounds = options_.dimensions.at(name);
  return bounds.min == bounds.max ? Expr(bounds.min) : Expr::symbol(name, bounds);
}

void Decoder::nameCacheExtents(DeclaredInput& cache, const std::string& batch) const {
  if (!cache.shape || cache.shape->empty()) return;
  OutlinedShape& shape = *cache.shape;
  const auto isOpen = [&](const OutlinedExtent& it) {
    return !it.size && (it.name == kPastTokens || !options_.dimensions.contains(it.name));
  };
  if (const auto size = headSizes_.find(cache.name); size != headSizes_.end()) {
    if (isOpen(shape.back())) shape.back() = {size->second};
  }
  for (OutlinedExtent& extent : shape) {
    if (!batch.empty() && extent.name == batch) extent = {1};
  }
  if (isOpen(shape.front()) && std::ranges::count_if(shape, isOpen) > 1) shape.front() = {1};
  if (const auto grows = std::ranges::find_if(shape, isOpen); grows != shape.end()) {
    grows->name = kPastTokens;
  }
}

std::vector<DeclaredInput> Decoder::declare(const std::vector<DeclaredInput>& inputs) const {
  const auto tokens = std::ranges::find(inputs, tokens_, &DeclaredInput::name);
  const OutlinedShape shape =
      tokens == inputs.end() ? OutlinedShape() : tokens->shape.value_or(OutlinedShape(2));
  // The part that fills the cross cache has been cut off from the tokens and the cache.
  if (part_ == Part::Step && (shape.size() != 2 || isFloat(tokens->dtype) ||
                              shape[0].size.value_or(1) != 1 || shape[1].size)) {
    throw Error(ErrorCode::OptionMismatch,
                "--decoder needs input '{}' to be integers of [1, n], for any n", tokens_)
        .withAdvice("export the model with a dynamic number of tokens");
  }
  std::vector<DeclaredInput> declared;
  bool anyGrows = false;
  for (DeclaredInput input : inputs) {
    const bool isFrozen = options_.constants.contains(input.name);
    if (roleOf(input.name) != Role::Other && !isFrozen) continue;
    if (input.name == tokens_) {
      input.shape = {{1}, {std::nullopt, kNewTokens}};
    } else if (!options_.encoder.empty() && isFromEncoder(input.name)) {
      if (!input.shape || input.shape->size() < 3) {
        refuse(ErrorCode::OptionMismatch,
               "--encoder needs input '{}' to have a batch, positions and features", input.name);
      }
      input.shape->front() = {1};
      input.shape->end()[-2] = {std::nullopt, kEncodedLength};
    } else if (!isFrozen) {
      nameCacheExtents(input, shape.empty() ? "" : shape[0].name);
      anyGrows |=
          input.shape && std::ranges::count(*input.shape, kPastTokens, &OutlinedExtent::name);
    }
    declared.push_back(std::move(input));
  }
  if (anyGrows || part_ == Part::CrossCache) return declared;
  throw Error(ErrorCode::OptionMismatch, "--decoder needs a cache that grows with the tokens")
      .withAdvice("export the model with a dynamic length of its cache");
}

std::map<std::string, Value> Decoder::derivedInputs(const std::vector<DeclaredInput>& inputs,
                                                    Builder& b) const {
  const Expr past = dimension(kPastTokens);
  const Expr tokens = dimension(kNewTokens);
  std::map<std::string, Value> values;
  for (const auto& [name, dtype, declared] : inputs) {
    const Role role = roleOf(name);
    if (role == Role::Other || options_.constants.contains(name)) continue;
    Shape shape;
    for (const OutlinedExtent& extent : declared.value_or(OutlinedShape(2)))
      shape.emplace_back(extent.size.value_or(1));
    if (role == Role::Mask ? shape.size() != 2 : role == Role::Positions && shape.empty()) {
      refuse(ErrorCode::OptionMismatch, "--decoder cannot make input '{}', which has {} axes", name,
             shape.size());
    }
    if (role == Role::Positions) shape.back() = tokens;
    if (role == Role::Mask)
      shape.back() = isFromEncoder(name) && !options_.encoder.empty() ? dimension(kEncodedLength)
                                                                      : past + tokens;
    b.setOrigin({"Input", name});
    // The branch that reads a cache serves for an empty one too.
    const Value elements = role == Role::Positions
                               ? b.iota(tokens, past)
                               : b.scalar(dtype, role == Role::Mask || part_ == Part::Step ? 1 : 0);
    values[name] = b.broadcast(b.cast(elements, dtype), shape);
  }
  return values;
}

void Decoder::addOutput(Builder& b, const std::string& name, Value value) const {
  if (part_ == Part::CrossCache) return b.graph().addOutput(crossCache_.at(name), value);
  const int axis = value->rank() - 2;
  if (keepsLastToken_ && axis >= 0 && value->shape()[axis].dependsOn(dimension(kNewTokens)))
    value = b.slice(value, axis, value->shape()[axis] - 1, 1);
  b.graph().addOutput(name, value);
}

Graph Decoder::finish(const Graph& graph) const {
  if (part_ == Part::CrossCache) return copyOf(graph);
  const Expr past = dimension(kPastTokens);
  const Expr tokens = dimension(kNewTokens);
  const int64_t context = *options_.decoder;
  const auto inLastRun = [&](Expr symbol) {
    const Expr fewest = tokens.bounds().min;
    return symbol == tokens ? fewest : symbol == past ? context - fewest : symbol;
  };
  for (const auto& [name, next, replaces] : graph.outputs()) {
    for (int axis = 0; replaces && axis < next->rank(); ++axis) {
      const Expr extent = next->shape()[axis];
      if (graph.inputs()[*replaces]->shape()[axis] != past) continue;
      if (substitute(extent, inLastRun) == context) continue;
      throw Error(ErrorCode::OptionMismatch,
                  "--decoder needs a cache of all the tokens, and output '{}' has {} of them", name,
                  toString(extent))
          .withAdvice("export the model with a cache that no window shortens");
    }
  }
  requireRunnable(substitute(graph, inLastRun), context);
  std::vector<Value> given = graph.givenInputs();
  std::erase_if(given, [&](Value it) {
    return !options_.encoder.empty() && isFromEncoder(it->as<Input>()->name);
  });
  // On a GPU each chunk must start on 16 bytes.
  const bool takesChunks = keepsLastToken_ && given.size() == 1 && tokens.bounds().min == 1 &&
                           tokens.bounds().max < context &&
                           tokens.bounds().max >= 16 / bytesOf(given[0]->dtype());
  Graph chunked = copyOf(graph, [&](Value, Op& op, Attributes&) {
    auto* input = std::get_if<Input>(&op);
    if (input && takesChunks && input->name == tokens_) input->longestInChunks = context;
  });
  return options_.cacheType ? retypeCache(chunked, past, *options_.cacheType) : std::move(chunked);
}

}  // namespace salicon::frontend
