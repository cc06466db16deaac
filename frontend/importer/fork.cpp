#include "frontend/importer/fork.h"

#include <algorithm>
#include <list>
#include <utility>

#include "frontend/onnx/node_order.h"
#include "ir/support/spelling.h"

namespace salicon::frontend {
namespace {

using NodeList = std::vector<onnx::NodeProto*>;

Scope scopeWithin(const Scope& outer) {
  return {outer.opsets, &outer, outer.origin, outer.taken, outer.depth};
}

/// Puts assumptions in force for as long as it lives.
class Assuming {
 public:
  Assuming(ImportContext& context, Assumptions assumptions)
      : context_(context), earlier_(std::exchange(context.assumptions, std::move(assumptions))) {}
  Assuming(const Assuming&) = delete;
  Assuming& operator=(const Assuming&) = delete;
  ~Assuming() { context_.assumptions = std::move(earlier_); }

 private:
  ImportContext& context_;
  Assumptions earlier_;
};

/// A value that leaves the fork.
struct Export {
  std::string name;
  /// Whether the arms differ in its rank, or it is no tensor.
  bool varies = false;
  /// If positive, the arms differ in its elements too, and each adds axes of 1 up to this rank.
  size_t paddedRank = 0;
};

/// Which nodes a fork holds.
struct Region {
  Undecided cause;
  /// Those among them that do not depend on it, and so come before it.
  NodeList before;
  NodeList inside;
  std::vector<Export> exports;
};

/// Finds the region by a dry run, in which all the arms advance together.
class RegionSearch {
 public:
  RegionSearch(Walk& walk, ImportContext& context, const PendingNodes& pending, const Scope& scope)
      : walk_(walk), context_(context), pending_(pending), common_(scopeWithin(scope)) {
    arms_.push_back({context.assumptions, scopeWithin(common_)});
    for (size_t position = 0; position < pending.nodes.size(); ++position) {
      for (std::string_view name : namesRead(*pending.nodes[position])) readers_[name] = position;
    }
  }

  Region run() {
    size_t next = 0;
    do {
      visit(*pending_.nodes[next++]);
      std::erase_if(live_, [&](const std::string& name) {
        return !isReadFrom(next, name) && std::ranges::count(pending_.outputs, name) == 0;
      });
    } while (std::ranges::any_of(
        live_, [&](const std::string& name) { return isReadFrom(next, name) && !agrees(name); }));
    for (const std::string& name : live_) region_.exports.push_back(exportOf(name));
    return region_;
  }

 private:
  struct Arm {
    Assumptions assumptions;
    Scope scope;
  };

  bool isReadFrom(size_t position, const std::string& name) const {
    const auto last = readers_.find(name);
    return last != readers_.end() && last->second >= position;
  }

  void visit(onnx::NodeProto& node) {
    const auto isLive = [&](std::string_view name) { return live_.contains(name); };
    if (!region_.inside.empty() && std::ranges::none_of(namesRead(node), isLive) &&
        !walk_.tryImport(node, common_)) {
      region_.before.push_back(&node);
      return;
    }
    for (auto arm = arms_.begin(); arm != arms_.end();) arm = advance(arm, node);
    region_.inside.push_back(&node);
    live_.insert(node.output().begin(), node.output().end());
    live_.erase("");
  }

  /// Returns the next arm that still lacks the node.
  std::list<Arm>::iterator advance(std::list<Arm>::iterator arm, onnx::NodeProto& node) {
    std::optional<Undecided> undecided;
    try {
      const Assuming assuming(context_, arm->assumptions);
      undecided = walk_.tryImport(node, arm->scope);
    } catch (const Error&) {
      if (arms_.size() == 1) throw;
      return arms_.erase(arm);
    }
    if (!undecided) return std::next(arm);
    if (region_.cause.what.empty()) region_.cause = *undecided;
    const auto special =
        arms_.insert(arm, {arm->assumptions.with(undecided->condition, true), arm->scope});
    arm->assumptions = arm->assumptions.with(undecided->condition, false);
    return special;
  }

  static Value tensorIn(const Arm& arm, const std::string& name) {
    const auto* tensor = std::get_if<Value>(&arm.scope.find(name));
    return tensor ? *tensor : nullptr;
  }

  /// Whether the nodes after the fork could take the value as they would have taken each arm's.
  /// Integers that are known in an arm would be mere data outside it.
  bool agrees(const std::string& name) const {
    const Value general = tensorIn(arms_.back(), name);
    return arms_.size() == 1 || std::ranges::all_of(arms_, [&](const Arm& arm) {
             const Value own = tensorIn(arm, name);
             const auto isSame = [&](Expr lhs, Expr rhs) {
               return arm.assumptions.provesEqual(lhs, rhs);
             };
             return own && general && !own->foldable && !context_.known.elementsOf(own) &&
                    std::ranges::equal(own->shape(), general->shape(), isSame);
           });
  }

  Export exportOf(const std::string& name) const {
    Export result{name};
    if (arms_.size() == 1) return result;
    const Value general = tensorIn(arms_.back(), name);
    size_t largest = 0;
    bool fitsGeneral = true;
    for (const Arm& arm : arms_) {
      const Value own = tensorIn(arm, name);
      if (!own || !general) return {name, true};
      result.varies |= own->rank() != general->rank();
      largest = std::max(largest, own->shape().size());
      fitsGeneral &=
          own->rank() <= general->rank() &&
          arm.assumptions.provesEqual(elementCount(own->shape()), elementCount(general->shape()));
    }
    if (result.varies && !fitsGeneral) result.paddedRank = largest;
    return result;
  }

  Walk& walk_;
  ImportContext& context_;
  const PendingNodes& pending_;
  /// Holds the results of `region_.before`.
  Scope common_;
  /// The last is the most general: the one with the fewest extents of 1.
  std::list<Arm> arms_;
  /// The position of each name's last reader.
  std::unordered_map<std::string_view, size_t> readers_;
  /// The names from inside the fork that a later node or the graph's outputs need.
  std::set<std::string, std::less<>> live_;
  Region region_;
};

/// Builds a region as a tree of Ifs.
class Arms {
 public:
  /// For each of the region's exports.
  struct Exported {
    OnnxValue value;
    VaryingShape shape;
  };
  using Exports = std::vector<Exported>;

  Arms(Walk& walk, ImportContext& context, const Region& region)
      : walk_(walk), context_(context), b_(context.builder), region_(region) {}

  /// Imports the region's nodes from `first` on.
  Exports build(size_t first, const Scope& outer) {
    Scope scope = scopeWithin(outer);
    for (size_t next = first; next < region_.inside.size(); ++next) {
      if (const auto undecided = walk_.tryImport(*region_.inside[next], scope)) {
        return split(*undecided, next, scope);
      }
    }
    Exports exports;
    for (const Export& each : region_.exports) {
      Exported& result = exports.emplace_back(scope.find(each.name));
      if (!each.varies) continue;
      const Value value = tensorOf(result.value, fmt::format("'{}'", each.name));
      result.shape = {value->rank(), value->shape()};
      if (each.paddedRank == 0) continue;
      result.shape.extents.resize(each.paddedRank, 1);
      result.value = b_.reshape(value, result.shape.extents);
    }
    return exports;
  }

 private:
  struct RefusedArm {
    bool holds;
    /// For the library to report, as the runtime does its own failures.
    std::string message;
  };

  Exports split(const Undecided& undecided, size_t first, const Scope& scope) {
    const Expr condition = undecided.condition;
    try {
      return branch(condition, first, scope);
    } catch (const RefusedArm& refused) {
      b_.require(refused.holds ? negate(condition) : condition,
                 fmt::format("{} {}, this is refused: {}", refused.holds ? "where" : "unless",
                             undecided.what, refused.message));
      const Assuming assuming(context_, context_.assumptions.with(condition, !refused.holds));
      return build(first, scope);
    }
  }

  Exports branch(Expr condition, size_t first, const Scope& scope) {
    std::array<Exports, 2> sides;
    const auto side = [&](bool holds) {
      const Assuming assuming(context_, context_.assumptions.with(condition, holds));
      try {
        sides[holds] = build(first, scope);
      } catch (const Error& error) {
        throw RefusedArm{holds, spellForCommandLine(error.diagnostic)};
      }
      std::vector<Value> values;
      for (size_t i = 0; i < region_.exports.size(); ++i) {
        const Export& each = region_.exports[i];
        const Value own = tensorOf(sides[holds][i].value, each.name);
        values.push_back(shapedLike(own, tensorOf(sides[0][i].value, each.name), each));
        if (b_.graph().binderOf(sides[holds][i].shape.rank)) {
          throw Error(ErrorCode::ModelRefused,
                      "the rank of '{}' depends on data that follows another change of rank",
                      each.name)
              .withAdvice("give each Squeeze its axes");
        }
      }
      return values;
    };
    // The general arm comes first, so that the other can take on its extents.
    const std::vector<Value> values =
        b_.branch(negate(condition), [&] { return side(false); }, [&] { return side(true); });
    Exports exports;
    for (size_t i = 0; i < values.size(); ++i) {
      VaryingShape& shape = exports.emplace_back(values[i]).shape;
      if (!region_.exports[i].varies) continue;
      shape = {select(condition, sides[1][i].shape.rank, sides[0][i].shape.rank),
               values[i]->shape()};
      if (region_.exports[i].paddedRank > 0) continue;
      for (Exports& each : sides) each[i].shape.extents.resize(shape.extents.size(), 1);
      for (size_t axis = 0; axis < shape.extents.size(); ++axis) {
        shape.extents[axis] =
            select(condition, sides[1][i].shape.extents[axis], sides[0][i].shape.extents[axis]);
      }
    }
    return exports;
  }

  /// Spells an arm's extents as the general arm does, where they are the same.
  Value shapedLike(Value own, Value general, const Export& as) const {
    if (as.varies && as.paddedRank == 0) return b_.reshape(own, general->shape());
    if (own->rank() != general->rank()) return own;
    Shape shape = own->shape();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const Expr extent = general->shape()[axis];
      if (context_.assumptions.provesEqual(shape[axis], extent)) shape[axis] = extent;
    }
    return b_.reshape(own, shape);
  }

  Walk& walk_;
  ImportContext& context_;
  Builder& b_;
  const Region& region_;
};

}  // namespace

size_t importForked(Walk& walk, ImportContext& context, const PendingNodes& pending, Scope& scope) {
  Region region;
  context.builder.dryRun([&] { region = RegionSearch(walk, context, pending, scope).run(); });
  if (scope.depth > 0 && std::ranges::any_of(region.exports, &Export::varies)) {
    if (pending.isKnownOutside(region.cause.condition)) throw Undecided(region.cause);
    const Assuming assuming(
        context, {context.assumptions.answers, "of a subgraph's or a function's output"});
    expect(!walk.tryImport(*pending.nodes[0], scope), "a graph forks where it cannot");
    return 1;
  }

  for (onnx::NodeProto* node : region.before) {
    expect(!walk.tryImport(*node, scope), "a node forks only when it is imported again");
  }
  const Arms::Exports exports = Arms(walk, context, region).build(0, scope);
  for (size_t i = 0; i < exports.size(); ++i) {
    const Export& each = region.exports[i];
    walk.define(each.name, exports[i].value, scope);
    if (each.varies) scope.varyingShapes[each.name] = exports[i].shape;
  }
  return region.before.size() + region.inside.size();
}

}  // namespace salicon::frontend
