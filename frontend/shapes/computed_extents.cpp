#include "frontend/shapes/computed_extents.h"

#include <algorithm>
#include <unordered_set>

#include "ir/support/error.h"

namespace salicon::frontend {
namespace {

/// Far beyond any position in a tensor, and near enough for sums of symbols not to overflow.
constexpr int64_t kWidest = int64_t{1} << 44;
constexpr int kMaxBoundDepth = 100;

Interval widestOf(DType dtype) {
  if (dtype == DType::Bool) return {0, 1};
  if (dtype == DType::U64) return {0, kWidest};
  return {std::max(identityOf(Opcode::Max, dtype).integer, -kWidest),
          std::min(identityOf(Opcode::Min, dtype).integer, kWidest)};
}

/// Whether KnownIntegers can follow the node from its operands. A comparison is cheaper to read
/// than what it compares, and sizes do not depend on how it came about.
bool isIntegerArithmetic(Value node) {
  const bool follows = node->as<Map>() || node->as<View>() || node->as<Concat>();
  return follows && std::ranges::all_of(node->operands, [&](Value operand) {
           return KnownIntegers::isSmall(operand) && !isFloat(operand->dtype()) &&
                  (node->dtype() != DType::Bool || operand->dtype() == DType::Bool);
         });
}

/// The most that a count of conditions can be, if the value is one.
std::optional<int64_t> mostCounted(Value value) {
  if (value->dtype() == DType::Bool) return 1;
  const auto* reduce = value->as<Reduce>();
  const bool keepsRange =
      value->isMap(Opcode::Cast) || (value->as<View>() && !value->asView<Pad>());
  if (!keepsRange && !reduce) return std::nullopt;
  const std::optional<int64_t> each = mostCounted(value->operands[0]);
  if (!each) return std::nullopt;
  int64_t most = *each;
  if (reduce) {
    const Expr count = elementCount(pick(value->operands[0]->shape(), reduce->axes));
    if (reduce->combiner == Opcode::Add) {
      most = (count * most).bounds().max;
    } else if (count.bounds().min == 0) {
      return std::nullopt;
    }
  }
  // Beyond these a sum may be rounded up.
  const int64_t limit = isFloat(value->dtype()) ? (isNarrowFloat(value->dtype()) ? 256 : 1 << 24)
                                                : widestOf(value->dtype()).max;
  return most <= limit ? std::optional(most) : std::nullopt;
}

}  // namespace

void ComputedExtents::name(Value value, const std::string& name) {
  if (!isFloat(value->dtype()) && !value->foldable) names_[value].push_back(name);
}

std::optional<ComputedExtents::Limit> ComputedExtents::limitOf(
    const std::vector<std::string>& names) const {
  for (const std::string& name : names) {
    const auto found = dimensions_.find(name);
    if (found == dimensions_.end()) continue;
    const auto [min, max] = found->second;
    return Limit{name, {min < max ? min : 0, std::max<int64_t>(max, 1)}};
  }
  return std::nullopt;
}

Elements ComputedExtents::elementsOf(Value value) {
  bindSources(value, 0);
  if (!known_.elementsOf(value)) bind(value, std::nullopt);
  return *known_.elementsOf(value);
}

// A value without an ONNX name is part of some node's work. It gets no symbol, since no flag could
// bound one.
void ComputedExtents::bindSources(Value value, int depth) {
  if (const Value outer = b_.capturedBy(value)) value = outer;
  if (known_.elementsOf(value)) return;
  const auto names = names_.find(value);
  const auto limit = names == names_.end() ? std::nullopt : limitOf(names->second);
  if (!limit && depth < kMaxBoundDepth && isIntegerArithmetic(value)) {
    for (Value operand : value->operands) bindSources(operand, depth + 1);
  }
  if (names != names_.end() && !known_.elementsOf(value)) bind(value, limit);
}

void ComputedExtents::bind(Value value, const std::optional<Limit>& limit) {
  const auto names = names_.find(value);
  const std::string name = limit                   ? limit->name
                           : names != names_.end() ? names->second.front()
                                                   : value->origin().name;
  const std::optional<int64_t> most = mostCounted(value);
  const Interval natural = most ? Interval{0, *most} : widestOf(value->dtype());
  const Elements symbols = b_.bindDims(value, name, limit ? limit->bounds : natural);
  if (!limit && !most && bytesOf(value->dtype()) > 1) {
    for (Expr symbol : symbols) unbounded_[symbol] = value;
  }
  known_.learn(value, symbols);
}

void ComputedExtents::requireBounded(Expr extent) const {
  if (unbounded_.empty()) return;
  // The extent has a bound of its own if halving those symbols' ranges leaves its largest value.
  const auto narrowed = [&](Expr symbol) {
    const Interval bounds = symbol.bounds();
    return unbounded_.contains(symbol) ? Interval{bounds.min / 2, bounds.max / 2} : bounds;
  };
  if (extent.bounds().max < kWidest && boundsWhere(extent, narrowed).max >= extent.bounds().max) {
    return;
  }
  SuggestedOptions bounding;
  SuggestedOptions fixing;
  for (Expr symbol : extent.symbols()) {
    const auto found = unbounded_.find(symbol);
    if (found == unbounded_.end()) continue;
    const auto names = names_.find(found->second);
    if (names != names_.end()) bounding.add({"dim", "0..N", names->second.front()});
    addOptionsToFix(found->second, fixing);
  }
  if (bounding.empty() && fixing.empty()) return;
  std::vector<Fix> fixes;
  if (!bounding.empty()) fixes.push_back({bounding.values, "with the most that it can be for N"});
  // An input whose shape varies is no candidate for freezing.
  if (!fixing.empty() && !fixing.has("dim")) fixes.push_back({fixing.values});
  throw Error(ErrorCode::UnboundedDimension, "a size depends on the model's data, and has no bound")
      .withFixes(fixes);
}

void ComputedExtents::addOptionsToFix(Value value, SuggestedOptions& suggested) const {
  std::unordered_set<Value> seen;
  for (std::vector<Value> pending{value}; !pending.empty();) {
    const Value node = pending.back();
    pending.pop_back();
    if (node->foldable || !seen.insert(node).second) continue;
    pending.insert(pending.end(), node->operands.begin(), node->operands.end());
    if (const Value outer = b_.capturedBy(node)) {
      pending.push_back(outer);
    } else if (const auto* input = node->as<Input>()) {
      if (node->origin().op == "Input") suggested.add({"const", "FILE", input->name});
    } else {
      for (Expr symbol : symbolsOf(node)) {
        if (const auto source = unbounded_.find(symbol); source != unbounded_.end()) {
          pending.push_back(source->second);
        } else if (dimensions_.contains(symbol.name())) {
          suggested.add({"dim", "N", symbol.name()});
        }
      }
    }
  }
}

}  // namespace salicon::frontend
