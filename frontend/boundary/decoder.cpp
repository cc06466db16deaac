#include "frontend/boundary/decoder.h"

#include <algorithm>

#include "ir/eval/evaluator.h"
#include "ir/graph/rewrite.h"
#include "ir/support/error.h"

namespace salicon::frontend {
namespace {

constexpr const char* kNewTokens = "tokens";
constexpr const char* kPastTokens = "past";
/// Matmuls of this many rows run at full speed, and their arena is small beside the weights.
constexpr int64_t kChunk = 512;

enum class Role : uint8_t { Mask, Positions, CacheSwitch, Other };

Role roleOf(const std::string& input) {
  const auto has = [&](std::string_view word) { return input.find(word) != std::string::npos; };
  return has("mask")        ? Role::Mask
         : has("position")  ? Role::Positions
         : has("use_cache") ? Role::CacheSwitch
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
  if (!pairs.empty() || outputs.size() != inputs.size()) {
    throw Error(ErrorCode::OptionMismatch, "--decoder does not know what to give input '{}'",
                unpaired.front())
        .withOption({"state", "OUTPUT=INPUT"}, "for each part of the cache")
        .withOption({"const", "FILE", unpaired.front()});
  }
  for (size_t i = 0; i < inputs.size(); ++i) pairs.emplace_back(outputs[i], inputs[i]);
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

Decoder::Decoder(std::vector<std::string> inputs, std::vector<std::string> outputs,
                 std::map<std::string, int64_t> headSizes, const ImportOptions& given)
    : options_(given), keepsLastToken_(given.outputs.empty()), headSizes_(std::move(headSizes)) {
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
  if (shape.size() != 2 || isFloat(tokens->dtype) || shape[0].size.value_or(1) != 1 ||
      shape[1].size) {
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
    } else if (!isFrozen) {
      nameCacheExtents(input, shape[0].name);
      anyGrows |=
          input.shape && std::ranges::count(*input.shape, kPastTokens, &OutlinedExtent::name);
    }
    declared.push_back(std::move(input));
  }
  if (anyGrows) return declared;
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
    if (role != Role::CacheSwitch) shape.back() = role == Role::Mask ? past + tokens : tokens;
    b.setOrigin({"Input", name});
    // The branch that reads a cache serves for an empty one too.
    const Value elements = role == Role::Positions ? b.iota(tokens, past) : b.scalar(dtype, 1);
    values[name] = b.broadcast(b.cast(elements, dtype), shape);
  }
  return values;
}

Value Decoder::output(Builder& b, Value value) const {
  const Expr tokens = dimension(kNewTokens);
  const int axis = value->rank() - 2;
  if (!keepsLastToken_ || axis < 0) return value;
  const Expr rows = value->shape()[axis];
  return rows.dependsOn(tokens) ? b.slice(value, axis, rows - 1, 1) : value;
}

Graph Decoder::finish(const Graph& graph) const {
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
  std::vector<Value> given;
  for (int index = 0; Value input : graph.inputs()) {
    if (!graph.replacementOf(index++)) given.push_back(input);
  }
  // On a GPU each chunk must start on 16 bytes.
  const bool takesChunks = keepsLastToken_ && given.size() == 1 && tokens.bounds().min == 1 &&
                           tokens.bounds().max < context &&
                           tokens.bounds().max >= 16 / bytesOf(given[0]->dtype());
  return copyOf(graph, [&](Value, Op& op, Attributes&) {
    auto* input = std::get_if<Input>(&op);
    if (input && takesChunks && input->name == tokens_) input->longestInChunks = context;
  });
}

}  // namespace salicon::frontend
