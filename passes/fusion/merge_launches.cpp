// When a decoder takes one token, a norm or a rotation is a few hundred numbers, and its launch
// costs more than its work. So the blocks of the next kernel each compute what they need of it.
#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "ir/graph/viewed.h"
#include "passes/fusion/passes.h"

namespace salicon {
namespace {

using Values = std::set<Value>;

bool takesStages(const Group& group) {
  return selectionOf(group.anchor).candidate().needs.takesStages;
}

int64_t mostElements(Value value) { return elementCount(value->shape()).bounds().max; }

bool readsAnyOf(Value node, const Values& values) {
  return std::ranges::any_of(node->operands, [&](Value in) { return values.contains(in); });
}

/// The group's nodes that are computed from the value, short of its matmuls or its attention.
Values followersOf(Value value, const Group& group) {
  Values after{value};
  for (Value node : group.nodes) {
    const bool ends = node->as<Contract>() || node->asComposite<Attention>();
    if (!ends && readsAnyOf(node, after)) after.insert(node);
  }
  after.erase(value);
  return after;
}

bool onlyMaps(const Values& nodes) { return std::ranges::all_of(nodes, &Node::as<Map>); }

/// Whether each of its rows is made of the same row of its operand.
bool keepsRows(Value node) {
  if (const auto* norm = node->asComposite<Normalization>())
    return norm->axes == Axes{node->rank() - 1} && computeType(node->dtype()) == DType::F32;
  const auto lengthOf = [](Value it) { return it->rank() > 0 ? it->shape().back() : 1; };
  return node->as<Map>() ||
         (node->asView<Reshape>() && lengthOf(node) == lengthOf(node->operands[0]));
}

bool multipliesSameRows(const Group& lhs, const Group& rhs) {
  return takesStages(lhs) && takesStages(rhs) && lhs.anchor->as<Contract>() &&
         rhs.anchor->as<Contract>() && lhs.anchor->operands[0] == rhs.anchor->operands[0] &&
         lhs.anchor->as<Contract>()->lhs == rhs.anchor->as<Contract>()->lhs;
}

/// A gate's matmul, whose results meet the other's element by element.
bool isGate(const Group& stage, const Group& matmul) {
  return multipliesSameRows(stage, matmul) && stage.anchor->type == matmul.anchor->type &&
         onlyMaps(followersOf(stage.anchor, stage)) &&
         onlyMaps(followersOf(matmul.anchor, matmul)) &&
         onlyMaps(followersOf(stage.results[0], matmul)) && matmul.stageResultCount == 0;
}

/// Whether the stage makes the rows that the matmuls multiply, and nothing that their epilogues
/// read.
bool makesRows(const Group& stage, const Group& matmuls) {
  Values after = followersOf(stage.results[0], matmuls);
  after.insert(stage.results[0]);
  const auto isRead = [&](Value it) { return after.contains(it); };
  if (!isRead(matmuls.anchor->operands[0])) return false;
  for (Value node : matmuls.nodes) {
    if (node->as<Contract>() && std::ranges::any_of(followersOf(node, matmuls), isRead))
      return false;
  }
  if (!stage.anchor) return true;
  if (!stage.anchor->asComposite<Normalization>()) return false;
  after.merge(followersOf(stage.anchor, stage));
  after.insert(stage.anchor);
  return std::ranges::all_of(after, keepsRows);
}

/// Whether an attention's operand shows the cache only head for head and key for row.
bool showsCache(Value value, const Coordinates& at, Value append, const Values& after, Expr head,
                Expr key) {
  if (!after.contains(value)) return true;
  if (value == append) {
    const int axis = append->as<Concat>()->axis;
    return at[axis] == key &&
           flatten(std::span(at).first(axis), std::span(append->shape()).first(axis)) == head;
  }
  if (const auto* view = value->as<View>(); view && !value->asView<Pad>()) {
    const Value source = value->operands[0];
    return showsCache(source, sourcePosition(view->step, source->shape(), at).coordinates, append,
                      after, head, key);
  }
  return value->as<Map>() && std::ranges::all_of(value->operands, [&](Value in) {
           return showsCache(in, at, append, after, head, key);
         });
}

/// Whether it adds one row to each head of the keys or the values, and nothing else there reads it:
/// a block is sure only of the row that it has written itself.
bool appendsOneKey(Value append, const Group& attention) {
  const std::vector<Value>& operands = attention.anchor->operands;
  const auto headsOf = [](Value it) { return Shape(it->shape().begin(), it->shape().end() - 2); };
  const int axis = append->as<Concat>()->axis;
  if (append->operands.size() != 2 || append->operands[1]->shape()[axis] != 1 ||
      append->shape()[axis] != operands[1]->shape().end()[-2] ||
      headsOf(operands[1]) != headsOf(operands[2]) ||
      elementCount(std::span(append->shape()).first(axis)) != elementCount(headsOf(operands[1]))) {
    return false;
  }
  Values after = followersOf(append, attention);
  after.insert(append);
  if (std::ranges::any_of(attention.epilogueResults(),
                          [&](Value it) { return after.contains(it); }))
    return false;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!after.contains(operands[i])) continue;
    if (i != 1 && i != 2) return false;
    const Coordinates at = anyPosition(operands[i]->shape());
    const Expr head = flatten(std::span(at).first(at.size() - 2), headsOf(operands[i]));
    if (!showsCache(operands[i], at, append, after, head, at.end()[-2])) return false;
  }
  return true;
}

/// Whether an attention needs the value only for its queries and for the rows that it appends.
bool isReadOnce(Value value, const Group& attention) {
  Values after{value};
  for (Value node : attention.nodes) {
    if (readsAnyOf(node, after) && std::ranges::count(attention.stageResults(), node) == 0)
      after.insert(node);
  }
  return std::ranges::none_of(attention.anchor->operands | std::views::drop(1),
                              [&](Value it) { return after.contains(it); });
}

/// Whether one thread may compute any element of it, with a short loop at most.
bool isCheap(Value anchor) {
  constexpr int64_t kLongestRow = 256;
  if (!anchor || anchor->as<Concat>()) return true;
  const Value rows = anchor->operands[0];
  const auto* reduce = anchor->as<Reduce>();
  const bool isAlongRows =
      reduce ? reduce->axes == Axes{rows->rank() - 1} && computeType(rows->dtype()) == DType::F32
             : anchor->asComposite<Normalization>() && keepsRows(anchor);
  return isAlongRows && rows->shape().back().constant().value_or(INT64_MAX) <= kLongestRow;
}

class Merging {
 public:
  Merging(const Graph& graph, std::vector<Group> groups)
      : graph_(graph),
        uses_(graph),
        groups_(std::move(groups)),
        writers_(graph, -1),
        readers_(graph) {
    for (int now = 0; now < std::ssize(groups_); ++now) {
      for (Value source : groups_[now].sources) readers_[source].insert(now);
      for (Value result : groups_[now].results) writers_[result] = now;
    }
  }

  std::vector<Group> merge() && {
    for (int now = 0; now < std::ssize(groups_); ++now) takePeers(now);
    // Backwards, so that a matmul takes its gate before either takes the norm that they share.
    for (int now = static_cast<int>(groups_.size()); now-- > 0;) {
      while (true) {
        const std::vector<Value>& sources = groups_[now].sources;
        const auto next = std::ranges::find_if(sources, [&](Value it) { return takes(now, it); });
        if (next == sources.end()) break;
        absorb(now, *next);
      }
    }
    std::erase_if(groups_, [](const Group& it) { return !it.anchor && it.results.empty(); });
    return std::move(groups_);
  }

 private:
  /// The later matmuls of the same rows that wait for nothing else, as those of keys and values.
  void takePeers(int first) {
    const Group& group = groups_[first];
    if (!takesStages(group)) return;
    const auto isReady = [&](Value source) { return writers_[source] < first; };
    const auto waitsForData = [&](Value node) {
      return std::ranges::any_of(symbolsOf(node), [&](Expr it) { return graph_.binderOf(it); });
    };
    const std::set<int> others = readers_[Viewed(group.anchor->operands[0]).source];
    for (const int other : others) {
      const Group& peer = groups_[other];
      if (other <= first || !multipliesSameRows(group, peer) || peer.results.size() != 1 ||
          std::ranges::any_of(peer.nodes, waitsForData) || peer.results[0]->as<Materialize>() ||
          !std::ranges::all_of(peer.sources, isReady)) {
        continue;
      }
      absorb(first, peer.results[0]);
    }
  }

  bool takes(int reader, Value value) const {
    constexpr size_t kMostNodes = 96;
    constexpr int64_t kFewResults = 1 << 16;
    if (writers_[value] < 0 || *readers_[value].begin() != reader) return false;
    const Group& stage = groups_[writers_[value]];
    const Group& group = groups_[reader];
    if (stage.results.size() != 1 || stage.nodes.empty() || value->as<Materialize>() ||
        value->as<Stack>()) {
      return false;
    }
    const bool isPrivate = readers_[value].size() == 1 && !uses_.isOutput(value);
    if (!takesStages(group)) {
      const Value result = group.results.empty() ? nullptr : group.results[0];
      return isPrivate && !stage.anchor && (!group.anchor || group.anchor->as<Concat>()) &&
             !result->as<Materialize>() && !appendsToState(graph_, result) &&
             mostElements(result) <= kFewResults &&
             stage.nodes.size() + group.nodes.size() <= kMostNodes;
    }
    if (group.anchor->as<Contract>()) {
      if (isPrivate && isGate(stage, group)) return true;
      return (isPrivate || (stage.anchor && !uses_.isOutput(value))) && makesRows(stage, group);
    }
    if (appendsToState(graph_, value)) return appendsOneKey(value, group);
    return isPrivate && isCheap(stage.anchor) && isReadOnce(value, group);
  }

  void absorb(int reader, Value value) {
    const int writer = writers_[value];
    const Group stage = std::exchange(groups_[writer], {});
    Group& group = groups_[reader];
    std::erase(group.sources, value);
    readers_[value].erase(reader);
    writers_[value] = reader;
    if (!readers_[value].empty() || uses_.isOutput(value)) {
      group.results.push_back(value);
      ++group.stageResultCount;
    }
    for (Value source : stage.sources) {
      readers_[source].erase(writer);
      if (readers_[source].insert(reader).second) group.sources.push_back(source);
    }
    std::vector<Value> nodes;
    std::ranges::set_union(group.nodes, stage.nodes, std::back_inserter(nodes), {}, &Node::id,
                           &Node::id);
    group.nodes = std::move(nodes);
  }

  const Graph& graph_;
  Uses uses_;
  std::vector<Group> groups_;
  /// Positions among the groups.
  ValueMap<int> writers_;
  ValueMap<std::set<int>> readers_;
};

}  // namespace

std::vector<Group> mergeLaunches(const Graph& graph, std::vector<Group> groups) {
  if (std::ranges::none_of(groups, takesStages)) return groups;
  return Merging(graph, std::move(groups)).merge();
}

}  // namespace salicon
