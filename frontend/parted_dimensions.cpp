#include "frontend/parted_dimensions.h"

#include <algorithm>
#include <map>

#include "ir/support/error.h"

namespace salicon::frontend {
namespace {

/// The axes of one input that have one name, and one range from `--shape`.
struct NameUse {
  std::string input;
  std::string declared;
  Interval bounds;
  std::vector<onnx::TensorShapeProto::Dimension*> axes;
  /// The name that it has if it is parted from all the others.
  std::string own;
  /// The earliest use whose dimension it shares.
  size_t leader = 0;

  bool mayShare(const NameUse& other) const {
    return declared == other.declared && bounds.min == other.bounds.min &&
           bounds.max == other.bounds.max;
  }
};

class NameUses {
 public:
  NameUses(onnx::GraphProto& graph, const ImportOptions& options) {
    for (onnx::ValueInfoProto& input : *graph.mutable_input()) {
      const auto given = options.shapes.find(input.name());
      if (given == options.shapes.end() || given->second.empty()) continue;
      if (input.type().tensor_type().shape().dim_size() != std::ssize(given->second)) continue;
      auto& shape = *input.mutable_type()->mutable_tensor_type()->mutable_shape();
      for (int axis = 0; axis < shape.dim_size(); ++axis) {
        const std::string& name = shape.dim(axis).dim_param();
        if (name.empty() || options.dimensions.contains(name)) continue;
        add({input.name(), name, given->second[axis], {shape.mutable_dim(axis)}}, axis);
      }
    }
  }

  bool anyMayShare() const {
    return std::ranges::any_of(uses_, [&](const NameUse& use) {
      return use.bounds.min < use.bounds.max && &firstLike(use) != &use;
    });
  }

  void rename() const {
    for (const NameUse& use : uses_) {
      for (auto* axis : use.axes) axis->set_dim_param(uses_[use.leader].own);
    }
  }

  void shareAll() {
    for (NameUse& use : uses_) use.leader = &firstLike(use) - uses_.data();
  }

  /// Joins the uses that a guard compares, or that two guards each compare with the same thing.
  void shareByGuards(const Graph& graph) {
    for (const ShapeGuard& guard : graph.shapeGuards()) {
      const Expr condition = guard.condition;
      std::vector<Expr> tied;
      if (const Expr shared = withSharedNames(condition); shared == always()) {
        for (Expr symbol : condition.symbols()) {
          if (withSharedNames(condition, symbol) != always()) tied.push_back(symbol);
        }
      } else if (shared.symbols().size() > 1) {
        const Expr earlier = guards_.emplace(shared, condition).first->second;
        for (const auto& [one, other] : {std::pair(earlier, condition), {condition, earlier}}) {
          for (Expr symbol : one.symbols()) {
            if (!other.dependsOn(symbol)) tied.push_back(symbol);
          }
        }
      }
      for (Expr symbol : tied) {
        for (Expr other : tied) share(find(symbol), find(other));
      }
    }
    for (Value node : graph.nodes()) {
      for (const Graph* body : bodiesOf(node->op)) shareByGuards(*body);
    }
  }

 private:
  void add(NameUse use, int axis) {
    const auto same = std::ranges::find_if(
        uses_, [&](const NameUse& each) { return each.input == use.input && each.mayShare(use); });
    if (same != uses_.end()) return same->axes.push_back(use.axes[0]);
    const bool isFirst = std::ranges::count(uses_, use.declared, &NameUse::declared) == 0;
    use.own = isFirst ? use.declared : fmt::format("{}_{}", use.input, axis);
    use.leader = uses_.size();
    uses_.push_back(std::move(use));
  }

  const NameUse& firstLike(const NameUse& use) const {
    return *std::ranges::find_if(uses_, [&](const NameUse& each) { return each.mayShare(use); });
  }

  const NameUse* find(Expr symbol) const {
    const auto found = std::ranges::find(uses_, symbol.name(), &NameUse::own);
    return found == uses_.end() ? nullptr : &*found;
  }

  /// The condition if no use were parted, other than `apart`.
  Expr withSharedNames(Expr condition, Expr apart = 0) const {
    return substitute(condition, [&](Expr symbol) {
      const NameUse* use = find(symbol);
      if (!use) return symbol;
      return Expr::symbol(firstLike(*use).own + (symbol == apart ? "'" : ""), symbol.bounds());
    });
  }

  void share(const NameUse* one, const NameUse* other) {
    if (!one || !other || !one->mayShare(*other)) return;
    const size_t first = std::min(one->leader, other->leader);
    const size_t last = std::max(one->leader, other->leader);
    for (NameUse& use : uses_) {
      if (use.leader == last) use.leader = first;
    }
  }

  std::vector<NameUse> uses_;
  /// The first guard that would be each condition if no use were parted.
  std::map<Expr, Expr, Expr::Order> guards_;
};

}  // namespace

void partDimensions(onnx::ModelProto& model, const ImportOptions& options,
                    const std::function<Graph(onnx::ModelProto&)>& import) {
  // State takes its extents from the inputs by their names.
  if (options.decoder || !options.state.empty()) return;
  NameUses uses(*model.mutable_graph(), options);
  if (!uses.anyMayShare()) {
    uses.shareAll();
    return uses.rename();
  }
  uses.rename();
  try {
    onnx::ModelProto copy = model;
    uses.shareByGuards(import(copy));
  } catch (const Error&) {
    uses.shareAll();
  }
  uses.rename();
}

}  // namespace salicon::frontend
