#include "passes/bufferize/check_hazards.h"

#include <algorithm>
#include <limits>
#include <map>

#include "ir/support/error.h"
#include "passes/bufferize/share_storage.h"

namespace salicon {
namespace {

/// Boxes are compared with every symbol at a large value, where an overlap is a fact and not merely
/// something that the simplifier failed to rule out.
int64_t atLargeSizes(Expr expr) {
  const auto large = [](Expr symbol) -> Expr {
    constexpr int64_t kFarFromOverflow = 1 << 20;
    return std::clamp(kFarFromOverflow, symbol.bounds().min, symbol.bounds().max);
  };
  return substitute(expr, large).value();
}

/// The elements of a buffer that a value takes: from `begin` up to `end` along each axis.
struct Box {
  Box(const Placement& where, const Shape& shape) : place(&where) {
    const size_t leading = where.origin.size() - shape.size();
    for (size_t axis = 0; axis < where.origin.size(); ++axis) {
      begin.push_back(atLargeSizes(where.origin[axis]));
      end.push_back(begin.back() + (axis < leading ? 1 : atLargeSizes(shape[axis - leading])));
    }
  }

  bool isEmpty() const { return !std::ranges::equal(begin, end, std::less{}); }

  /// Both are in the same memory.
  bool overlaps(const Box& other) const {
    if (isEmpty() || other.isEmpty()) return false;
    if (place->buffer != other.place->buffer || place->frame != other.place->frame) return true;
    return std::ranges::equal(begin, other.end, std::less{}) &&
           std::ranges::equal(other.begin, end, std::less{});
  }

  const Placement* place;
  std::vector<int64_t> begin;
  std::vector<int64_t> end;
};

struct Write {
  int step;
  Value value;
  Box box;
};

/// One of the plan's graphs or bodies, and the steps that its launches span, its bodies' included.
struct Scope {
  const Graph* graph;
  /// The If or the Loop of a body.
  Value control;
  int first = std::numeric_limits<int>::max();
  int last = -1;
};

class HazardCheck {
 public:
  explicit HazardCheck(const Plan& plan) : plan_(plan) {
    for (int step = 0; step < std::ssize(plan.steps); ++step) {
      if (const auto* launch = std::get_if<Launch>(&plan.steps[step])) addWrites(*launch, step);
    }
    for (const EntryPlan& entry : plan.entries) {
      addScope(entry.graph(), nullptr);
      for (const VariantPlan& variant : entry.variants) addScope(variant.fused->graph(), nullptr);
    }
  }

  void run() const {
    for (int step = 0; step < std::ssize(plan_.steps); ++step) {
      const auto* launch = std::get_if<Launch>(&plan_.steps[step]);
      for (size_t i = 0; launch && i < launch->group.sources.size(); ++i) {
        const Value source = launch->group.sources[i];
        checkIntact(source, launch->arguments[i], mayOverwrite(*launch, i) ? step : step + 1);
      }
    }
    for (const auto& [graph, scope] : scopes_) {
      for (const Output& output : graph->outputs()) checkWritten(output.value, scope.last + 1);
    }
  }

 private:
  using Memory = std::pair<Region, int64_t>;

  Memory memoryOf(const Placement& place) const {
    const Buffer& buffer = plan_.buffers[place.buffer];
    const bool isPort = buffer.region == Region::Input || buffer.region == Region::Output;
    return {buffer.region, isPort ? buffer.offset : place.buffer};
  }

  void addWrites(const Launch& launch, int step) {
    const Group& group = launch.group;
    for (size_t i = group.sources.size(); Value result : group.results) {
      const Placement& place = launch.arguments[i++];
      Box box(place, result->shape());
      // A Concat leaves alone a first piece that is in place already.
      if (const auto* concat = result->as<Concat>()) {
        const auto piece = std::ranges::find(group.sources, result->operands[0]);
        if (piece != group.sources.end() &&
            launch.arguments[piece - group.sources.begin()] == place) {
          const size_t axis = box.begin.size() - result->rank() + concat->axis;
          box.begin[axis] += atLargeSizes((*piece)->shape()[concat->axis]);
        }
      }
      writes_[memoryOf(place)].push_back({step, result, std::move(box)});
      written_[result] = &place;
      definedAt_[result] = step;
    }
  }

  /// A value that no launch writes is complete once its operands and its bodies are.
  const Scope& addScope(const Graph& graph, Value control) {
    Scope& scope = scopes_[&graph] = {&graph, control};
    const auto cover = [&](Value node, int first, int last) {
      scope.first = std::min(scope.first, first);
      scope.last = std::max(scope.last, last);
      definedAt_[node] = last;
    };
    for (Value node : graph.nodes()) {
      scopeOf_[node] = &scope;
      int defined = definedAt_.try_emplace(node, -1).first->second;
      if (written_.contains(node)) cover(node, defined, defined);
      for (const Graph* body : bodiesOf(node->op)) {
        const Scope& inner = addScope(*body, node);
        defined = std::max(defined, inner.last);
        cover(node, inner.first, defined);
      }
      if (written_.contains(node)) continue;
      for (Value operand : node->operands) defined = std::max(defined, definedAt_.at(operand));
      definedAt_[node] = defined;
    }
    return scope;
  }

  /// Whether the launch may put a result exactly where one of its sources is.
  static bool mayOverwrite(const Launch& launch, size_t index) {
    const Group& group = launch.group;
    const Value source = group.sources[index];
    const auto results = std::span(launch.arguments).subspan(group.sources.size());
    const bool isScatteredInto =
        group.anchor && group.anchor->as<Scatter>() && group.anchor->operands[0] == source;
    return std::ranges::count(results, launch.arguments[index]) != 0 &&
           (isScatteredInto || readsElementwise(group, source));
  }

  /// No step before `until` may write over the value, which is at `place`.
  void checkIntact(Value value, const Placement& place, int until) const {
    const Scope& scope = *scopeOf_.at(value);
    const int since = std::max(definedAt_.at(value) + 1, scope.first);
    if (const auto found = writes_.find(memoryOf(place)); found != writes_.end()) {
      const Box box(place, value->shape());
      auto write = std::ranges::lower_bound(found->second, since, {}, &Write::step);
      for (; write != found->second.end() && write->step < until; ++write) {
        if (!write->box.overlaps(box)) continue;
        internalError(fmt::format("the plan overwrites '{}' with '{}' before its last reader",
                                  value->origin().name, write->value->origin().name));
      }
    }
    if (value->as<Concat>() && !written_.contains(value)) checkWritten(value, until);
    if (!value->as<Input>() || !scope.control) return;
    const std::vector<Value>& inputs = scope.graph->inputs();
    const auto index = static_cast<int>(std::ranges::find(inputs, value) - inputs.begin());
    const bool isReadInEachIteration =
        scope.control->as<Loop>() && !scope.graph->replacementOf(index);
    // The steps of an If's other body do not run before these.
    int start = scope.first;
    for (const Graph* body : bodiesOf(scope.control->op))
      start = std::min(start, scopes_.at(body).first);
    checkIntact(scope.control->operands[index], place,
                isReadInEachIteration ? scope.last + 1 : start);
  }

  /// The same, wherever it was written. A Concat or a copy that has no launch lies where its
  /// operands do.
  void checkWritten(Value value, int until) const {
    if (const auto found = written_.find(value); found != written_.end()) {
      checkIntact(value, *found->second, until);
    } else if (value->as<Concat>() || value->as<Materialize>()) {
      for (Value operand : value->operands) checkWritten(operand, until);
    }
  }

  const Plan& plan_;
  /// In the order of the steps.
  std::map<Memory, std::vector<Write>> writes_;
  std::map<Value, const Placement*> written_;
  std::map<Value, int> definedAt_;
  std::map<const Graph*, Scope> scopes_;
  std::map<Value, const Scope*> scopeOf_;
};

}  // namespace

void checkHazards(const Plan& plan) { HazardCheck(plan).run(); }

}  // namespace salicon
