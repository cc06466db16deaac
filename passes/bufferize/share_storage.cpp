#include "passes/bufferize/share_storage.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <span>

#include "ir/graph/sequences.h"
#include "passes/bufferize/passes.h"

namespace salicon {
namespace {

bool isKernel(const Group& group) {
  return !group.anchor || !(group.anchor->hasBodies() || group.anchor->as<BindDim>());
}

class Sharer {
 public:
  Sharer(const Graph& graph, const std::vector<Group>& groups, const ValueMap<Axes>& layouts,
         const ValueMap<DType>& storageTypes)
      : sharing(graph),
        graph_(graph),
        groups_(groups),
        layouts_(layouts),
        storageTypes_(storageTypes),
        holds_(graph),
        isSpokenFor_(graph),
        perSequence_(findPerSequence(graph)),
        live_(groups.size()) {
    for (int now = 0; now < std::ssize(groups); ++now) {
      for (Value source : groups[now].sources) holds_[source].last = now;
      for (Value result : groups[now].results) {
        const TensorType stored{storageTypes[result], result->shape()};
        holds_[result] = {now, now, maxBytes(stored)};
      }
    }
    for (const auto& [name, value, replaces] : graph.outputs()) {
      holds_[value].bytes = 0;
      isSpokenFor_[value] = true;
      if (replaces && value->as<Materialize>()) isSpokenFor_[value->operands[0]] = true;
    }
    for (Value node : graph.nodes()) count(holds_[node], 1);
  }

  void findForcedAliases() {
    for (const Group& group : groups_) {
      for (int i = 0; group.anchor && i < std::ssize(group.anchor->operands); ++i) {
        const std::optional<int> result = overwritingResult(group.anchor, i);
        if (!result) continue;
        const Value operand = group.anchor->operands[i];
        sharing.inPlaceAliases[operand] = isKernel(group) ? group.anchor : resultOf(group, *result);
        isSpokenFor_[operand] = true;
        if (const Value inPlaceAlias = sharing.inPlaceAliases[operand];
            inPlaceAlias && holds_[inPlaceAlias].first >= 0) {
          live_[holds_[inPlaceAlias].first] -= holds_[inPlaceAlias].bytes;
        }
      }
    }
  }

  void concatInPlace() {
    std::multiset<int64_t> levels(live_.begin(), live_.end());
    for (const Group& group : groups_) {
      const Value concat = group.anchor;
      if (!concat || !concat->as<Concat>() || !canConcatInPlace(group)) continue;
      Hold joined = holds_[concat];
      for (Value piece : concat->operands) {
        joined.first = std::min(joined.first, holds_[piece].first);
        joined.last = std::max(joined.last, holds_[piece].last);
      }
      // Nothing changes outside these groups.
      const auto changed = std::span(live_).subspan(joined.first, joined.last - joined.first + 1);
      const std::vector<int64_t> before(changed.begin(), changed.end());
      count(holds_[concat], -1);
      for (Value piece : concat->operands) count(holds_[piece], -1);
      count(joined, 1);
      if (std::ranges::max(changed) > *levels.rbegin()) {
        std::ranges::copy(before, changed.begin());
        continue;
      }
      for (const int64_t level : before) levels.erase(levels.find(level));
      levels.insert(changed.begin(), changed.end());
      holds_[concat] = joined;
      Expr start = 0;
      for (Value piece : concat->operands) {
        sharing.inPlaceConcats[piece] = {concat, start};
        start = start + piece->shape()[concat->as<Concat>()->axis];
        isSpokenFor_[piece] = true;
      }
      piecesInPlace.insert(concat);
    }
  }

  /// Steps within a tenth of the peak count too: two large buffers there leave the packing no
  /// slack. Elsewhere it would gain nothing, and a kernel's loads would have to wait for its
  /// stores.
  void overwriteNearPeak() {
    std::vector<Value> victims;
    int64_t lowestPeak = 0;
    for (int now = 0; now < std::ssize(groups_); ++now) {
      const Value victim = victims.emplace_back(victimOf(now));
      lowestPeak = std::max(lowestPeak, live_[now] - (victim ? holds_[victim].bytes : 0));
    }
    for (size_t now = 0; now < groups_.size(); ++now) {
      if (victims[now] && live_[now] > lowestPeak - lowestPeak / 10) {
        sharing.inPlaceAliases[victims[now]] = groups_[now].results[0];
      }
    }
  }

  Sharing sharing;
  /// The Concats that are computed in place.
  std::set<Value> piecesInPlace;

 private:
  /// The groups between which a value takes room in the arena, inclusive.
  struct Hold {
    int first = -1;
    int last = -1;
    int64_t bytes = 0;
  };

  void count(const Hold& hold, int sign) {
    for (int now = hold.first; now >= 0 && now <= hold.last; ++now) live_[now] += sign * hold.bytes;
  }

  bool isLaidOutAlike(Value lhs, Value rhs) const {
    return layouts_[lhs] == layouts_[rhs] && storageTypes_[lhs] == storageTypes_[rhs] &&
           perSequence_[lhs] == perSequence_[rhs];
  }

  bool canConcatInPlace(const Group& group) const {
    const Value concat = group.anchor;
    // Of the values whose place is already fixed, only an output that is no state can be shared.
    const auto isPlainOutput = [&](const Output& it) { return it.value == concat && !it.replaces; };
    if (isSpokenFor_[concat] && std::ranges::none_of(graph_.outputs(), isPlainOutput)) return false;
    if (group.nodes.size() != 1 || group.sources.size() != concat->operands.size() ||
        graph_.binderOf(elementCount(concat->shape()))) {
      return false;
    }
    return std::ranges::all_of(concat->operands, [&](Value piece) {
      return holds_[piece].first >= 0 && !isSpokenFor_[piece] && !piece->as<Result>() &&
             !piece->as<Scatter>() && !piece->as<Materialize>() && !piece->as<Custom>() &&
             isLaidOutAlike(piece, concat);
    });
  }

  /// A source that the group's result could overwrite.
  Value victimOf(int now) const {
    const Group& group = groups_[now];
    const auto isFree = [&](Value value) {
      return holds_[value].first >= 0 && !isSpokenFor_[value] && !piecesInPlace.contains(value);
    };
    if (!isKernel(group) || !isFree(group.results[0])) return nullptr;
    for (Value source : group.sources) {
      if (isFree(source) && holds_[source].last == now && source->type == group.results[0]->type &&
          isLaidOutAlike(source, group.results[0]) && readsElementwise(group, source)) {
        return source;
      }
    }
    return nullptr;
  }

  const Graph& graph_;
  const std::vector<Group>& groups_;
  const ValueMap<Axes>& layouts_;
  const ValueMap<DType>& storageTypes_;
  ValueMap<Hold> holds_;
  /// Whether something else decides where the value lies.
  ValueMap<bool> isSpokenFor_;
  ValueMap<bool> perSequence_;
  std::vector<int64_t> live_;
};

}  // namespace

void shareStorage(Partition& partition) {
  Sharer sharer(partition.graph, partition.groups, partition.layouts, partition.storageTypes);
  sharer.findForcedAliases();
  sharer.concatInPlace();
  sharer.overwriteNearPeak();
  std::erase_if(partition.groups,
                [&](const Group& group) { return sharer.piecesInPlace.contains(group.anchor); });
  partition.sharing = std::move(sharer.sharing);
}

Value resultOf(const Group& control, int index) {
  const auto found = std::ranges::find(control.results, index,
                                       [](Value result) { return result->as<Result>()->index; });
  return found == control.results.end() ? nullptr : *found;
}

bool readsElementwise(const Group& group, Value source) {
  std::set<Value> moved;
  for (Value node : group.nodes | std::views::reverse) {
    if (!moved.contains(node) && (node->as<Map>() || node->as<Materialize>())) continue;
    moved.insert(node->operands.begin(), node->operands.end());
  }
  return isKernel(group) && group.stageResultCount == 0 && !moved.contains(source);
}

bool onlyReshapes(const Group& group) {
  const auto keepsOrder = [](Value node) {
    const auto* permute = node->asView<Permute>();
    if (!permute) return node->asView<Reshape>() != nullptr;
    Axes order = permute->order;
    std::erase_if(order, [&](int axis) { return node->operands[0]->shape()[axis] == 1; });
    return std::ranges::is_sorted(order);
  };
  return !group.anchor && group.sources.size() == 1 && group.results.size() == 1 &&
         std::ranges::all_of(group.nodes, keepsOrder);
}

}  // namespace salicon
