// Masks, positions and the checks of indices are mostly integers that follow from an element's
// position and the dimensions. Constant folding cannot reach them while a dimension is open. This
// finds their formulas, and keeps no work for those that are constant or evenly spaced.
#include <algorithm>

#include "ir/graph/rewrite.h"
#include "ir/graph/viewed.h"
#include "passes/canonical/passes.h"
#include "passes/patterns/pattern.h"

namespace salicon {
namespace {

/// An element, in the symbols of `anyPosition`.
using Formula = std::optional<Expr>;

Expr elementAt(Expr formula, const Shape& shape, const Coordinates& position) {
  const Coordinates symbols = anyPosition(shape);
  return substitute(formula, [&](Expr symbol) {
    const auto found = std::ranges::find(symbols, symbol);
    return found == symbols.end() ? symbol : position[found - symbols.begin()];
  });
}

/// The axes along which it changes.
Axes axesOf(Expr formula, const Shape& shape) {
  Axes axes;
  for (int axis = 0; Expr symbol : anyPosition(shape)) {
    if (!symbol.isConstant() && formula.dependsOn(symbol)) axes.push_back(axis);
    ++axis;
  }
  return axes;
}

bool hasAtMost(Expr expr, int& parts) {
  if (--parts < 0) return false;
  return std::ranges::all_of(expr.operands(), [&](Expr it) { return hasAtMost(it, parts); });
}

class Formulas {
 public:
  explicit Formulas(const Graph& graph) : formulas_(graph) {
    constexpr size_t kMostFacts = 8;
    for (const ShapeGuard& guard : graph.shapeGuardsAfter(nullptr)) {
      if (guard.condition.kind() == ExprKind::NonNegative && facts_.size() < kMostFacts)
        facts_.push_back(guard.condition.operands()[0]);
    }
    for (Value node : graph.nodes()) {
      const DType dtype = node->dtype();
      if (dtype != DType::Bool && dtype != DType::I32 && dtype != DType::I64) continue;
      const Formula found = formulaOf(node);
      // Within these bounds, no type's arithmetic has wrapped.
      int parts = 32;
      if (found && found->bounds().min >= INT32_MIN && found->bounds().max <= INT32_MAX &&
          hasAtMost(*found, parts)) {
        formulas_[node] = found;
      }
    }
  }

  const Formula& operator[](Value value) const { return formulas_[value]; }

 private:
  Formula formulaOf(Value node) const {
    const Coordinates at = anyPosition(node->shape());
    if (const auto* constant = node->as<Constant>())
      return constant->tensor.size() == 1 && !constant->guards
                 ? Formula(constant->tensor.at(0).integer)
                 : Formula();
    if (const auto* iota = node->as<Iota>())
      return iota->start + (at.empty() ? 0 : at[iota->axis]) * iota->step;
    std::vector<Expr> in;
    for (Value operand : node->operands) {
      if (!formulas_[operand]) return std::nullopt;
      in.push_back(*formulas_[operand]);
    }
    if (in.empty()) return std::nullopt;
    const Shape& source = node->operands[0]->shape();
    if (node->as<Map>()) return ofMap(node, in);
    if (node->as<Check>()) return in[0] == 1 ? Formula(in[1]) : Formula();
    if (node->as<Concat>()) return ofConcat(node, in);
    if (const auto* view = node->as<View>(); view && !node->asView<Pad>())
      return elementAt(in[0], source, sourcePosition(view->step, source, at).coordinates);
    if (!axesOf(in[0], source).empty()) return std::nullopt;
    if (node->as<Gather>()) return in[0];
    const auto* reduce = node->as<Reduce>();
    if (!reduce || reduce->combiner != Opcode::Add || node->dtype() == DType::Bool)
      return std::nullopt;
    return in[0] * elementCount(pick(source, reduce->axes));
  }

  Formula ofMap(Value node, const std::vector<Expr>& in) const {
    const bool isBool = node->dtype() == DType::Bool;
    const auto atMost = [&](Expr lhs, Expr rhs) { return isNonNegative(rhs - lhs, node->shape()); };
    const auto onlyIf = [](bool holds, const auto& make) { return holds ? make() : Formula(); };
    switch (node->as<Map>()->opcode) {
      case Opcode::Cast:
        return isBool ? negate(both(atMost(in[0], 0), atMost(0, in[0]))) : in[0];
      case Opcode::Add:
        return onlyIf(!isBool, [&] { return in[0] + in[1]; });
      case Opcode::Sub:
        return onlyIf(!isBool, [&] { return in[0] - in[1]; });
      case Opcode::Mul:
        return in[0] * in[1];
      case Opcode::Min:
        return min(in[0], in[1]);
      case Opcode::Max:
        return max(in[0], in[1]);
      case Opcode::Less:
        return atMost(in[0] + 1, in[1]);
      case Opcode::LessEqual:
        return atMost(in[0], in[1]);
      case Opcode::Equal:
        return both(atMost(in[0], in[1]), atMost(in[1], in[0]));
      case Opcode::Not:
        return onlyIf(isBool, [&] { return negate(in[0]); });
      case Opcode::And:
        return onlyIf(isBool, [&] { return both(in[0], in[1]); });
      case Opcode::Or:
        return onlyIf(isBool, [&] { return negate(both(negate(in[0]), negate(in[1]))); });
      case Opcode::Select:
        return select(in[0], in[1], in[2]);
      default:
        return std::nullopt;
    }
  }

  static Formula ofConcat(Value node, const std::vector<Expr>& in) {
    constexpr size_t kMostPieces = 4;
    if (in.size() > kMostPieces) return std::nullopt;
    const int axis = node->as<Concat>()->axis;
    Coordinates at = anyPosition(node->shape());
    Expr element = 0;
    for (size_t i = 0; Value piece : node->operands) {
      const Expr own = elementAt(in[i], piece->shape(), at);
      element = i++ == 0 ? own : select(lessEqual(0, at[axis]), own, element);
      at[axis] = at[axis] - piece->shape()[axis];
    }
    return element;
  }

  /// A symbol's bounds do not say that a position is below an open extent.
  Expr isNonNegative(Expr formula, const Shape& shape) const {
    const auto holdsThroughout = [&](Expr least) {
      for (size_t axis = 0; Expr symbol : anyPosition(shape)) {
        const Expr last = shape[axis++] - 1;
        if (const auto stride = symbol.isConstant() ? std::nullopt : strideOf(least, symbol))
          least = substitute(least, symbol, *stride < 0 ? last : 0);
      }
      const auto follows = [&](Expr fact) { return (least - fact).bounds().min >= 0; };
      return follows(0) || std::ranges::any_of(facts_, follows);
    };
    return holdsThroughout(formula) ? 1 : holdsThroughout(-1 - formula) ? 0 : lessEqual(0, formula);
  }

  ValueMap<Formula> formulas_;
  /// What the shape guards make sure is not negative.
  std::vector<Expr> facts_;
};

/// Elements that are `start + step * i` along one axis, and the same along the others.
struct Ramp {
  static std::optional<Ramp> of(const Formula& formula, const Shape& shape) {
    const Axes axes = formula ? axesOf(*formula, shape) : Axes();
    if (!formula || axes.size() > 1) return std::nullopt;
    if (axes.empty()) return Ramp{*formula, 0, Shape(shape.size(), 1)};
    const Expr symbol = anyPosition(shape)[axes[0]];
    const std::optional<int64_t> step = strideOf(*formula, symbol);
    if (!step) return std::nullopt;
    Ramp ramp{substitute(*formula, symbol, 0), *step, Shape(shape.size(), 1)};
    ramp.line[axes[0]] = shape[axes[0]];
    return ramp;
  }

  Expr start;
  int64_t step = 0;
  /// The shape without the repeats.
  Shape line;
};

Value spell(Builder& b, const Ramp& ramp, const TensorType& type) {
  const Value line = ramp.step != 0 ? b.iota(elementCount(ramp.line), ramp.start, ramp.step)
                     : ramp.start.isConstant()
                         ? b.scalar(type.dtype, static_cast<double>(ramp.start.value()))
                         : b.dimension(ramp.start);
  return b.broadcast(b.reshape(b.cast(line, type.dtype), ramp.line), type.shape);
}

/// Null unless the indices go forwards, and there is sure to be one.
Value sliceInstead(Builder& b, Value gather, Value data, const Ramp& indices) {
  if (indices.step < 0 || elementCount(gather->operands[1]->shape()).bounds().min < 1)
    return nullptr;
  const int axis = gather->as<Gather>()->axis;
  const Value rows = b.slice(data, axis, indices.start, elementCount(indices.line),
                             std::max<int64_t>(indices.step, 1));
  Shape shape = gather->shape();
  std::ranges::copy(indices.line, shape.begin() + axis);
  return b.broadcast(b.reshape(rows, shape), gather->shape());
}

Value withoutIdleMasks(Builder& b, Value node, const std::vector<Value>& operands) {
  const Attention& attention = *node->asComposite<Attention>();
  std::vector<Value> kept;
  for (size_t i = 0; i < operands.size(); ++i) {
    const bool isMask = i >= 3 && (!attention.hasSinks || i + 1 < operands.size());
    if (!isMask || uniformValue(operands[i]) != (isFloat(operands[i]->dtype()) ? 0 : 1))
      kept.push_back(operands[i]);
  }
  return kept == operands ? nullptr : b.broadcast(b.composite(attention, kept), node->shape());
}

}  // namespace

Graph foldPositions(const Graph& graph) {
  const Formulas formulas(graph);
  return rewrite(graph, [&](Builder& b, Value node, const std::vector<Value>& in) -> Value {
    if (node->foldable || in.empty() || node->as<View>()) return nullptr;
    if (const auto ramp = Ramp::of(formulas[node], node->shape()))
      return spell(b, *ramp, node->type);
    if (node->as<Check>()) return formulas[node->operands[0]] == Formula(1) ? in[1] : nullptr;
    if (node->asComposite<Attention>()) return withoutIdleMasks(b, node, in);
    if (node->isMap(Opcode::Select) && uniformValue(in[0]))
      return in[uniformValue(in[0]) != 0 ? 1 : 2];
    if (node->isMap(Opcode::And) && node->dtype() == DType::Bool)
      return uniformValue(in[0]) == 1 ? in[1] : uniformValue(in[1]) == 1 ? in[0] : nullptr;
    const Value indices = node->as<Gather>() ? node->operands[1] : nullptr;
    const auto ramp = indices ? Ramp::of(formulas[indices], indices->shape()) : std::nullopt;
    return ramp ? sliceInstead(b, node, in[0], *ramp) : nullptr;
  });
}

}  // namespace salicon
