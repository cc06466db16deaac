#include <algorithm>
#include <random>
#include <set>

#include "ir/eval/evaluator.h"
#include "ir/graph/contraction.h"
#include "ir/graph/viewed.h"
#include "passes/patterns/pattern.h"
#include "tools/compiler/adapters.h"

namespace salicon {
namespace {

bool keepsNumbers(Value node) {
  return node->asView<Reshape>() ||
         (node->isMap(Opcode::Cast) && isFloat(node->operands[0]->dtype()));
}

Value beforeReshaping(Value value) {
  while (keepsNumbers(value)) value = value->operands[0];
  return value;
}

Value beforeDropout(Value value) {
  value = beforeReshaping(value);
  if (value->origin().op != "Dropout" || !value->as<Map>()) return value;
  const auto isData = [](Value in) { return isFloat(in->dtype()) && !in->foldable; };
  const auto data = std::ranges::find_if(value->operands, isData);
  return data == value->operands.end() ? value : beforeDropout(*data);
}

/// Whether it multiplies rows by one matrix.
bool isDense(Value node) {
  if (!node->as<Contract>() || node->operands[1]->rank() != 2) return false;
  const Contraction parts(node);
  return parts.n == Axes{node->rank() - 1} && parts.k.size() == 1;
}

bool hasResultsFirst(Value dense) { return dense->as<Contract>()->rhs[0] == dense->rank() - 1; }

std::optional<LoraAdapter::Factor> factorOf(Value node) {
  if (!isDense(node)) return std::nullopt;
  bool isTransposed = hasResultsFirst(node);
  Value matrix = node->operands[1];
  for (; matrix->asView<Permute>() || matrix->isMap(Opcode::Cast); matrix = matrix->operands[0])
    isTransposed ^= matrix->as<View>() != nullptr;
  if (!isVariable(matrix)) return std::nullopt;
  return LoraAdapter::Factor{matrix->as<Input>()->name, isTransposed};
}

/// The dense layer of `x` among the terms of a sum.
Value denseTermOf(Value sum, Value x) {
  sum = beforeReshaping(sum);
  if (isDense(sum)) return beforeDropout(sum->operands[0]) == x ? sum : nullptr;
  if (!sum->isMap(Opcode::Add)) return nullptr;
  for (Value term : sum->operands) {
    const Value other = beforeReshaping(term);
    if (other->id > x->id) {
      if (const Value dense = denseTermOf(other, x)) return dense;
    }
  }
  return nullptr;
}

/// Null unless it is made of constants alone.
Value foldableCopy(Builder& b, Value value) {
  if (isKeptConstant(value)) return foldableCopy(b, value->operands[0]);
  if (value->foldable) return b.constant(foldUnpinned(value));
  if (!value->as<Map>() && !value->as<View>()) return nullptr;
  std::vector<Value> operands = value->operands;
  for (Value& operand : operands) {
    operand = foldableCopy(b, operand);
    if (!operand) return nullptr;
  }
  return b.copy(value, std::move(operands));
}

bool hasCodes(Value weights) {
  return bytesOf(weights->dtype()) == 1 || std::ranges::any_of(weights->operands, hasCodes);
}

std::vector<LoraAdapter::Sample> samplesOf(Value dense) {
  constexpr int kSamples = 48;
  Graph scratch;
  Builder b(scratch);
  Value matrix = foldableCopy(b, dense->operands[1]);
  if (!matrix || !matrix->foldable) return {};
  if (hasResultsFirst(dense)) matrix = b.permute(matrix, {1, 0});
  const Tensor weights = fold(matrix);
  const int64_t columns = weights.extents()[1];
  std::minstd_rand places;  // NOLINT(cert-msc*,bugprone-random-generator-seed): builds repeat.
  std::vector<LoraAdapter::Sample> samples;
  for (int i = 0; i < kSamples && weights.size() > 0; ++i) {
    const int64_t index = static_cast<int64_t>(places()) % weights.size();
    samples.push_back(
        {index / columns, index % columns, static_cast<float>(weights.at(index).real)});
  }
  return samples;
}

}  // namespace

std::vector<LoraAdapter> findAdapters(const Graph& step) {
  const Uses uses(step);
  std::vector<LoraAdapter> adapters;
  std::set<std::string> seen;
  std::map<std::pair<std::string, bool>, int> layers;
  for (Value node : step.nodes()) {
    if (const auto factor = factorOf(node)) ++layers[{factor->variable, factor->isTransposed}];
  }
  const auto isShared = [&](const LoraAdapter::Factor& it) {
    return layers[{it.variable, it.isTransposed}] > 1;
  };
  for (Value node : step.nodes()) {
    const std::optional<LoraAdapter::Factor> up = factorOf(node);
    const Value inner = up ? beforeReshaping(node->operands[0]) : nullptr;
    const std::optional<LoraAdapter::Factor> down = inner ? factorOf(inner) : std::nullopt;
    // The backward pass has the same two the other way round.
    if (!down || !seen.insert(up->variable).second || !seen.insert(down->variable).second) continue;
    if (isShared(*down) || isShared(*up)) continue;
    double scale = 1;
    Value term = node;
    for (; uses.hasOneUser(term); term = uses.users(term)[0]) {
      const Value user = uses.users(term)[0];
      if (keepsNumbers(user)) continue;
      const Multiple multiple = asMultiple(user);
      if (multiple.of == user) break;
      scale *= multiple.factor;
    }
    const Value sum = uses.hasOneUser(term) ? uses.users(term)[0] : term;
    if (!sum->isMap(Opcode::Add)) continue;
    const Value base = denseTermOf(sum->operands[sum->operands[0] == term ? 1 : 0],
                                   beforeDropout(inner->operands[0]));
    std::vector<LoraAdapter::Sample> samples =
        base ? samplesOf(base) : std::vector<LoraAdapter::Sample>();
    if (!samples.empty())
      adapters.push_back({*down, *up, scale, hasCodes(base->operands[1]), std::move(samples)});
  }
  return adapters;
}

}  // namespace salicon
