#include <algorithm>
#include <set>

#include "passes/fusion/passes.h"

namespace salicon {
namespace {

using Order = std::vector<int>;

class Ordering {
 public:
  Ordering(const Graph& graph, const std::vector<Group>& groups)
      : graph_(graph),
        groups_(groups),
        uses_(graph),
        readers_(graph),
        before_(groups.size()),
        after_(groups.size()) {
    ValueMap<int> writer(graph, -1);
    int fence = -1;
    for (int now = 0; now < std::ssize(groups); ++now) {
      const auto follow = [&](int earlier) {
        if (earlier < 0) return;
        before_[now].push_back(earlier);
        after_[earlier].push_back(now);
      };
      for (Value source : groups[now].sources) {
        readers_[source].push_back(now);
        follow(writer[source]);
      }
      for (Value result : groups[now].results) writer[result] = now;
      follow(fence);
      if (!isFence(groups[now])) continue;
      for (int earlier = fence + 1; earlier < now; ++earlier) follow(earlier);
      fence = now;
    }
  }

  Order given() const { return allAxes(static_cast<int>(groups_.size())); }

  /// Each group as late as can be: when one that needs it is about to run.
  Order onDemand() const {
    Order order;
    std::vector<bool> isDone(groups_.size());
    for (int goal = 0; goal < std::ssize(groups_); ++goal) {
      if (!after_[goal].empty()) continue;
      for (Order path{goal}; !path.empty();) {
        // What comes latest in the graph tends to have most before it, so it goes first.
        int next = -1;
        for (const int earlier : before_[path.back()]) {
          if (!isDone[earlier]) next = std::max(next, earlier);
        }
        if (next >= 0) {
          path.push_back(next);
          continue;
        }
        isDone[path.back()] = true;
        order.push_back(path.back());
        path.pop_back();
      }
    }
    return order;
  }

  /// The same, except that a group which frees as much as it takes runs as soon as it can.
  Order freeingFirst(const Order& base) const {
    std::vector<size_t> waiting;
    waiting.reserve(groups_.size());
    for (const Order& earlier : before_) waiting.push_back(earlier.size());
    ValueMap<size_t> reads(graph_);
    std::set<int> ready;
    std::vector<bool> isDone(groups_.size());
    const auto frees = [&](int group) {
      int64_t bytes = 0;
      for (Value source : groups_[group].sources) {
        if (reads[source] + 1 == readers_[source].size()) bytes += bytesOf(source);
      }
      for (Value result : groups_[group].results) bytes -= bytesOf(result);
      return bytes >= 0;
    };
    Order order;
    for (auto next = base.begin(); order.size() < base.size();) {
      while (isDone[*next]) ++next;
      const auto early = std::ranges::find_if(ready, frees);
      const int group = early == ready.end() ? *next : *early;
      order.push_back(group);
      isDone[group] = true;
      ready.erase(group);
      for (Value source : groups_[group].sources) ++reads[source];
      for (const int later : after_[group]) {
        if (--waiting[later] == 0) ready.insert(later);
      }
    }
    return order;
  }

  int64_t peakOf(const Order& order) const {
    ValueMap<size_t> reads(graph_);
    int64_t live = 0;
    int64_t peak = 0;
    for (const int group : order) {
      for (Value result : groups_[group].results) live += bytesOf(result);
      peak = std::max(peak, live);
      for (Value source : groups_[group].sources) {
        if (++reads[source] == readers_[source].size()) live -= bytesOf(source);
      }
    }
    return peak;
  }

 private:
  bool isFence(const Group& group) const {
    if (group.anchor && group.anchor->as<BindDim>()) return true;
    return std::ranges::any_of(graph_.outputs(), [&](const Output& output) {
      return output.replaces && output.value->as<Materialize>() &&
             std::ranges::count(group.results, output.value) != 0;
    });
  }

  /// In the arena.
  int64_t bytesOf(Value value) const {
    return value->operands.empty() || uses_.isOutput(value) ? 0 : maxBytes(value->type);
  }

  const Graph& graph_;
  const std::vector<Group>& groups_;
  Uses uses_;
  ValueMap<Order> readers_;
  /// For each group, those that must run before it and after it.
  std::vector<Order> before_;
  std::vector<Order> after_;
};

}  // namespace

std::vector<Group> orderGroups(const Graph& graph, std::vector<Group> groups) {
  const Ordering ordering(graph, groups);
  Order best = ordering.given();
  // The model's own order tends to read what was just written, which a cache rewards.
  const int64_t given = ordering.peakOf(best);
  int64_t lowest = given - given / 32;
  const Order onDemand = ordering.onDemand();
  for (const Order& order :
       {ordering.freeingFirst(best), onDemand, ordering.freeingFirst(onDemand)}) {
    if (const int64_t peak = ordering.peakOf(order); peak < lowest) {
      lowest = peak;
      best = order;
    }
  }
  std::vector<Group> ordered;
  ordered.reserve(groups.size());
  for (const int group : best) ordered.push_back(std::move(groups[group]));
  return ordered;
}

}  // namespace salicon
