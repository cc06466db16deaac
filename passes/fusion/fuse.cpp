// Fusion decides which values are stored. Each stored value is then one group: itself, and all
// that lies between it and the stored values that it reads.
#include <algorithm>
#include <ranges>
#include <set>

#include "ir/graph/contraction.h"
#include "ir/graph/sequences.h"
#include "ir/graph/viewed.h"
#include "ir/graph/weights.h"
#include "ir/plan/custom_launch.h"
#include "passes/fusion/passes.h"

namespace salicon {
namespace {

/// Bounds on a kernel's size, and on the back end's recursion.
constexpr size_t kLongestEpilogue = 48;
constexpr int kDeepestPrologue = 96;
constexpr size_t kMostResults = 4;

struct ById {
  bool operator()(Value lhs, Value rhs) const { return lhs->id < rhs->id; }
};
using ValueSet = std::set<Value, ById>;

bool isAnchor(Value node) {
  return node->as<Contract>() || node->as<Reduce>() || node->as<Concat>() || node->as<Scan>() ||
         node->as<Scatter>() || node->as<Composite>();
}

/// Whether it is a step of the runtime, and no kernel.
bool isControl(Value node) { return node->hasBodies() || node->as<BindDim>(); }

/// Drops the end of an axis. An epilogue does that by not writing it.
bool isCrop(Value node) {
  const auto* slice = node->asView<Slice>();
  return slice && slice->start == 0 && slice->step == 1;
}

bool isLiteral(Value node) {
  return node->as<Constant>() && !node->isReplaceable && elementCount(node->shape()) == 1;
}

bool isPosition(Value node) {
  return node->as<View>() ? isPosition(node->operands[0]) : node->as<Iota>() != nullptr;
}

/// Whether it is computed from indices alone, as a causal mask is.
bool comparesPositions(Value node) {
  return node->as<Map>() && infoOf(node->as<Map>()->opcode).compares &&
         std::ranges::all_of(node->operands, isPosition);
}

/// Costs no more to compute again than to load.
bool isFree(Value node) {
  const bool isCondition =
      node->isMap(Opcode::Cast) && node->dtype() == DType::Bool && node->operands[0]->as<Iota>();
  return widens(node) || node->as<View>() || node->as<Iota>() || isLiteral(node) ||
         comparesPositions(node) || isCondition;
}

/// Marks one position of each row, or puts a row's one number there, as a loss does for its target.
/// It is far larger than what it is made from.
bool isOneHot(Value node) {
  const auto isRepeated = [](Value in) { return in->asView<Broadcast>() != nullptr; };
  if (node->isMap(Opcode::Select)) {
    return isOneHot(node->operands[0]) &&
           std::ranges::all_of(std::span(node->operands).subspan(1), isRepeated);
  }
  return node->isMap(Opcode::Equal) && std::ranges::any_of(node->operands, isPosition) &&
         std::ranges::all_of(node->operands, isRepeated);
}

/// The values that a little arithmetic makes of positions and dimensions, such as the indices and
/// the weights of an open Resize.
ValueMap<bool> findTables(const Graph& graph) {
  constexpr int kLongestFormula = 256;
  // What depends on no dimension has been folded.
  constexpr int64_t kMostFoldedBytes = 16 << 10;
  ValueMap<bool> isTable(graph);
  ValueMap<int> length(graph);
  for (Value node : graph.nodes()) {
    const bool isStep = node->as<Map>() || node->as<View>() || node->as<Iota>() ||
                        (node->as<Constant>() && maxBytes(node->type) <= kMostFoldedBytes);
    if (!isStep ||
        !std::ranges::all_of(node->operands, [&](Value in) -> bool { return isTable[in]; }))
      continue;
    length[node] = node->as<Map>() ? 1 : 0;
    for (Value operand : node->operands) length[node] += length[operand];
    isTable[node] = length[node] <= kLongestFormula;
  }
  return isTable;
}

/// The caches, and the Maps that only widen or scale them. To store those would be to copy a whole
/// cache in each run.
ValueMap<bool> findCaches(const Graph& graph) {
  ValueMap<bool> isCache(graph);
  for (const Output& output : graph.outputs()) {
    if (output.replaces && appendsToState(graph, output.value)) isCache[output.value] = true;
  }
  const auto shows = [&](Value in) -> bool { return isCache[in]; };
  for (Value node : graph.nodes()) {
    if (!node->as<View>() && !node->isMap(Opcode::Cast) && !node->isMap(Opcode::Mul)) continue;
    const auto isOther = [&](Value in) { return !shows(in) && !Viewed(in).source->foldable; };
    isCache[node] =
        std::ranges::any_of(node->operands, shows) && std::ranges::none_of(node->operands, isOther);
  }
  return isCache;
}

/// Whether computing the node reads each element of this operand more than once.
bool rereads(Value node, size_t operand) {
  if (const auto* view = node->as<View>()) return repeatsElements(view->step);
  // A table of packed weights is unpacked only where it is looked up.
  if (node->as<Gather>()) return operand == 0 && !isFromWeights(node->operands[0]);
  if (node->asComposite<Attention>() || node->asComposite<AttentionGradient>()) return true;
  if (node->asComposite<Transform>() || node->asComposite<Fourier>()) return operand > 0;
  if (node->asComposite<Recurrence>()) return true;
  if (node->asComposite<RoiAlign>()) return operand == 0;
  if (node->asComposite<Sort>() || node->asComposite<MergeRuns>()) return true;
  if (node->asComposite<TreeLookup>()) return true;
  if (node->asComposite<SearchSorted>()) return operand == 0;
  if (node->asComposite<NonMaxSuppression>()) return operand == 2;
  if (!node->as<Contract>()) return false;
  const Contraction parts(node);
  return !(operand == 0 ? parts.n : parts.m).empty();
}

bool computesProducer(Value node) {
  return node->as<Contract>() && selectionOf(node).isMade() && needsOf(node, 0).isComputed;
}

/// Whether it is a matmul whose weights are packed for one index of K at a time.
bool canBeProducer(Value anchor) {
  const OperandNeeds weights = needsOf(anchor, 1);
  return anchor->as<Contract>() && selectionOf(anchor).isMade() && isFloat(anchor->dtype()) &&
         weights.panel && weights.panel->k == 1 && !weights.isComputed;
}

class Fusion {
 public:
  explicit Fusion(const Graph& graph)
      : graph_(graph),
        uses_(graph),
        stored_(graph),
        inEpilogue_(graph),
        anchorOf_(graph),
        updatesInPlace_(graph),
        companions_(graph),
        isCompanion_(graph) {
    for (Value node : graph.nodes()) {
      stored_[node] = uses_.isOutput(node) || node->as<Input>() || node->as<Materialize>() ||
                      (node->as<Constant>() && !isLiteral(node)) || isControl(node) ||
                      node->as<Result>() || node->as<Scatter>() || node->as<Stack>() ||
                      node->as<Custom>();
      for (int i = 0; Value operand : node->operands) {
        if (overwritingResult(node, i++) || isControl(node) || node->as<Custom>())
          stored_[operand] = true;
      }
      updatesInPlace_[node] = node->as<Scatter>() != nullptr;
    }
    for (const Output& output : graph.outputs()) {
      if (!output.replaces) continue;
      updatesInPlace_[output.value] = true;
      if (output.value->as<Materialize>()) stored_[output.value->operands[0]] = true;
    }
    // Of two anchors that meet, as at a residual Add, the later one takes what follows.
    for (Value node : graph.nodes() | std::views::reverse) {
      if (isAnchor(node)) growEpilogue(node);
    }
    for (Value node : graph.nodes()) {
      if (computesProducer(node)) takeProducer(node);
    }
    storeWhatWouldBeRecomputed();
  }

  std::vector<Group> groups() const {
    std::vector<Group> groups;
    ValueMap<int> groupOf(graph_, -1);
    const ValueMap<bool> perSequence = findPerSequence(graph_);
    int firstOpen = 0;
    for (Value node : graph_.nodes()) {
      if (!stored_[node] || node->as<Input>() || node->as<Constant>() || node->as<Result>() ||
          isCompanion_[node])
        continue;
      if (isControl(node)) {
        groups.push_back({node, uses_.users(node), node->operands});
        // What follows may mention the new symbol, and so cannot join an earlier kernel.
        if (node->as<BindDim>()) firstOpen = static_cast<int>(groups.size());
        continue;
      }
      if (node->as<Custom>()) {
        addCustomOutput(node, groups);
        continue;
      }
      std::vector<Value> results(companions_[node].rbegin(), companions_[node].rend());
      results.push_back(node);
      Group group = collect(results);
      const Value source =
          updatesInPlace_[node] || results.size() > 1 ? nullptr : onlyElementwiseSource(group);
      if (source && groupOf[source] >= firstOpen && !source->as<Stack>() &&
          perSequence[source] == perSequence[node] &&
          groups[groupOf[source]].results.size() < kMostResults) {
        // One more result of the kernel that has the source in registers.
        Group& producer = groups[groupOf[source]];
        producer.results.push_back(node);
        producer = collect(producer.results);
      } else {
        if (group.anchor && !updatesInPlace_[node]) groupOf[node] = static_cast<int>(groups.size());
        groups.push_back(std::move(group));
      }
    }
    return groups;
  }

 private:
  /// It joins the group of the call's other outputs.
  void addCustomOutput(Value node, std::vector<Group>& groups) const {
    const auto isSibling = [&](Value other) { return areOutputsOfOneCall(node, other); };
    const auto found = std::ranges::find_if(groups, [&](const Group& each) {
      return customIn(each) && std::ranges::all_of(each.results, isSibling);
    });
    Group& group = found == groups.end() ? groups.emplace_back() : *found;
    group.results.push_back(node);
    group = collect(group.results);
    group.anchor = group.results.front();
  }

  /// Stores the furthest value that every path from the anchor reaches element by element.
  void growEpilogue(Value anchor) {
    std::vector<Value> region{anchor};
    size_t complete = 1;
    ValueSet waiting;
    while (!stored_[region.back()] && region.size() < kLongestEpilogue) {
      waiting.insert(uses_.users(region.back()).begin(), uses_.users(region.back()).end());
      const Value next = waiting.extract(waiting.begin()).value();
      // After a view the coordinates differ, so nothing from before it may still be waiting.
      const bool moves = next->as<Stack>() || isCrop(next) ||
                         (next->as<View>() && isInvertible(next->as<View>()->step));
      const bool movesAll = moves && waiting.empty() && complete == region.size();
      if (inEpilogue_[next] || !(next->as<Map>() || next->as<Materialize>() || movesAll)) break;
      region.push_back(next);
      if (waiting.empty()) complete = region.size();
    }
    for (size_t i = 0; i < complete; ++i) inEpilogue_[region[i]] = true;
    if (!stored_[region[complete - 1]]) anchorOf_[region[complete - 1]] = anchor;
    stored_[region[complete - 1]] = true;
  }

  /// Makes the matmul before a Contract the first stage of its group, if nothing else reads it.
  void takeProducer(Value consumer) {
    Value value = consumer->operands[0];
    if (value == consumer->operands[1]) return;
    while (uses_.hasOneUser(value) && !stored_[value] && value->as<View>()) {
      // Only the padding under the windows is the consumer's to fill in.
      const Value user = uses_.users(value).front();
      if (value->asView<Pad>() && !user->asView<Window>()) return;
      value = value->operands[0];
    }
    if (uses_.hasOneUser(value) && anchorOf_[value] && canBeProducer(anchorOf_[value])) {
      stored_[value] = false;
    }
  }

  /// How a value is read. Reads with the same site are in one kernel, at the same coordinates.
  struct Demand {
    int site = -1;
    bool repeated = false;
    /// Within one kernel.
    bool reread = false;
    int depth = 0;
  };

  void storeWhatWouldBeRecomputed() {
    ValueMap<Demand> demands(graph_);
    // Work on weights that a kernel does as it reads them.
    ValueMap<bool> isDoneOnReading(graph_);
    const ValueMap<bool> isTable = findTables(graph_);
    const ValueMap<bool> isCache = findCaches(graph_);
    int sites = 0;
    ValueMap<bool> isNextVariable(graph_);
    ValueMap<bool> isItsCopy(graph_);
    for (const auto& [name, copy, replaces] : graph_.outputs()) {
      if (!replaces || !isVariable(graph_.inputs()[*replaces]) || !copy->as<Materialize>())
        continue;
      const Value next = copy->operands[0];
      isNextVariable[next] = isItsCopy[copy] = next->as<Map>() && !inEpilogue_[next];
    }
    std::map<int, Value> updateAt;
    for (Value node : graph_.nodes() | std::views::reverse) {
      if (isItsCopy[node]) continue;
      Demand own = demands[node];
      for (size_t i = node->as<Contract>() ? 1 : 0; i < node->operands.size(); ++i) {
        if (needsOf(node, i).isComputed) isDoneOnReading[node->operands[i]] = true;
      }
      if (isDoneOnReading[node]) {
        for (Value operand : node->operands) isDoneOnReading[operand] = true;
        continue;
      }
      const bool isCheap = isFree(node) || isCache[node] || (isOneHot(node) && !own.reread);
      const bool tooCostly = (own.repeated && !isCheap) || own.depth > kDeepestPrologue;
      if (tooCostly && !inEpilogue_[node] && !node->operands.empty()) stored_[node] = true;
      const auto update =
          isNextVariable[node] && !tooCostly ? updateAt.find(own.site) : updateAt.end();
      if (update != updateAt.end() && companions_[update->second].size() + 1 < kMostResults) {
        companions_[update->second].push_back(node);
        isCompanion_[node] = true;
      } else if (stored_[node]) {
        own = {.site = sites++};
        if (isNextVariable[node]) updateAt[own.site] = node;
      }

      const bool sameCoordinates = node->as<Map>() || node->as<Check>() || node->as<Materialize>();
      for (size_t i = 0; i < node->operands.size(); ++i) {
        const int site = sameCoordinates ? own.site : sites++;
        Demand& demand = demands[node->operands[i]];
        // Two tables compute what they share twice, which costs less than a launch.
        const bool isShared = demand.site >= 0 && demand.site != site && !isTable[node];
        demand.repeated |= own.repeated || rereads(node, i) || isShared;
        demand.reread |= own.reread || rereads(node, i);
        demand.site = site;
        demand.depth = std::max(demand.depth, own.depth + 1);
      }
    }
  }

  Group collect(const std::vector<Value>& results) const {
    Group group{.results = results};
    ValueSet nodes(results.begin(), results.end());
    ValueSet sources;
    for (std::vector<Value> pending = results; !pending.empty();) {
      const Value node = pending.back();
      pending.pop_back();
      if (isAnchor(node) && (!group.anchor || group.anchor->id < node->id)) group.anchor = node;
      for (Value operand : node->operands) {
        if (nodes.contains(operand)) continue;
        if (!stored_[operand]) {
          nodes.insert(operand);
          pending.push_back(operand);
        } else if (sources.insert(operand).second) {
          group.sources.push_back(operand);
        }
      }
    }
    group.nodes.assign(nodes.begin(), nodes.end());
    return group;
  }

  /// The one computed source of a group that only maps it, with constants, element by element.
  static Value onlyElementwiseSource(const Group& group) {
    ValueSet varying;
    for (Value source : group.sources) {
      if (!source->as<Constant>()) varying.insert(source);
    }
    if (group.anchor || varying.size() != 1) return nullptr;
    const Value source = *varying.begin();
    for (Value node : group.nodes) {
      if (std::ranges::none_of(node->operands, [&](Value in) { return varying.contains(in); })) {
        continue;
      }
      if (!node->as<Map>() && !node->as<Materialize>()) return nullptr;
      varying.insert(node);
    }
    return source;
  }

  const Graph& graph_;
  Uses uses_;
  ValueMap<bool> stored_;
  ValueMap<bool> inEpilogue_;
  /// For a value that is stored only because an epilogue ends there.
  ValueMap<Value> anchorOf_;
  /// Its kernel may write only part of it, or must come last, and so has no other result.
  ValueMap<bool> updatesInPlace_;
  /// For a variable's next value: those of other variables that only it reads, element by element,
  /// as a weight's update reads an optimiser's moments. One kernel stores them all.
  ValueMap<std::vector<Value>> companions_;
  ValueMap<bool> isCompanion_;
};

}  // namespace

std::vector<Group> fuse(const Graph& graph) { return Fusion(graph).groups(); }

}  // namespace salicon
