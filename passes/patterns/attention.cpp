// Attention: two matmuls around a Softmax that has already been raised.
#include <algorithm>

#include "passes/patterns/pattern.h"

namespace salicon {
namespace {

/// Whether a Contract is a batch of matmuls, whose rows and columns are its last two axes.
bool isMatmul(Value node) {
  const auto* contract = node ? node->as<Contract>() : nullptr;
  if (!contract || node->rank() < 2) return false;
  const int depth = node->rank();
  return std::ranges::max(contract->lhs) == depth && contains(contract->lhs, depth - 2) &&
         !contains(contract->lhs, depth - 1) && contains(contract->rhs, depth - 1) &&
         !contains(contract->rhs, depth - 2);
}

/// An operand of such a matmul of this rank, as [batch..., first, second] by label.
Value arrange(Builder& b, Value operand, const Axes& labels, int rank, int first, int second) {
  Axes wanted = allAxes(rank - 2);
  wanted.insert(wanted.end(), {first, second});
  Axes order;
  Shape shape;
  for (int label : wanted) {
    const auto found = std::ranges::find(labels, label);
    if (found != labels.end()) order.push_back(static_cast<int>(found - labels.begin()));
    shape.push_back(found == labels.end() ? 1 : operand->shape()[order.back()]);
  }
  return b.reshape(b.permute(operand, order), shape);
}

/// PyTorch scales both the queries and the keys, and a matmul may have dropped axes of 1 since.
Multiple asScaled(Value operand, const Uses& uses) {
  const Value product = operand->asView<Reshape>() ? operand->operands[0] : operand;
  const bool isPrivate = uses.hasOneUser(operand) && uses.hasOneUser(product);
  const Multiple multiple = asMultiple(product);
  return isPrivate && product == uncast(product) && multiple.of != product ? multiple
                                                                           : Multiple{operand};
}

/// The weights of `select(weights != weights, 0, weights)`, or null.
Value beforeClearingNaN(Value value) {
  const Value weights = operandOf(value, Opcode::Select, 2);
  const Value isNumber = operandOf(operandOf(value, Opcode::Select), Opcode::Not);
  const bool clears = weights && uniformValue(operandOf(value, Opcode::Select, 1)) == 0 &&
                      operandOf(isNumber, Opcode::Equal, 0) == weights &&
                      operandOf(isNumber, Opcode::Equal, 1) == weights;
  return clears ? weights : nullptr;
}

/// The scores before the Softmax, taken apart.
struct Scores {
  Value matmul = nullptr;
  double scale = 1;
  double cap = 0;
  /// In the order in which they apply. A Bool one is `hiding` if it is true where keys are left
  /// out.
  struct Mask {
    Value value;
    bool hiding = false;
  };
  std::vector<Mask> masks;
  std::optional<double> masked;
};

std::optional<Scores> parseScores(Value value, int masksLeft) {
  Scores scores{uncast(value)};
  for (Multiple step = asMultiple(value); step.of != value; step = asMultiple(value)) {
    scores.scale *= step.factor;
    value = step.of;
    scores.matmul = uncast(value);
  }
  if (isMatmul(scores.matmul)) return scores;
  if (const Value squashed = operandOf(scores.matmul, Opcode::Tanh); squashed && scores.scale > 0) {
    std::optional<Scores> inner = parseScores(squashed, 0);
    if (!inner || inner->cap > 0) return std::nullopt;
    inner->cap = scores.scale;
    inner->scale *= inner->cap;
    return inner;
  }
  if (scores.scale != 1 || masksLeft == 0) return std::nullopt;

  const bool selects = scores.matmul->isMap(Opcode::Select);
  if (!selects && !scores.matmul->isMap(Opcode::Add)) return std::nullopt;
  const std::vector<Value>& operands = scores.matmul->operands;
  for (int side : {0, 1}) {
    const int first = selects ? 1 : 0;
    const Value other = operands[first + 1 - side];
    std::optional<Scores> inner = parseScores(operands[first + side], masksLeft - 1);
    if (!inner) continue;
    if (selects) {
      const std::optional<double> fill = uniformValue(other);
      if (!fill || inner->masked.value_or(*fill) != *fill) continue;
      inner->masked = fill;
    }
    inner->masks.push_back({selects ? operands[0] : other, selects && side == 1});
    return inner;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Match> matchAttention(Value root, const Uses& uses) {
  constexpr int kMostMasks = 4;
  if (!isMatmul(root)) return std::nullopt;
  const int rank = root->rank();
  Axes inOrder = allAxes(rank);
  inOrder.back() = rank;
  if (root->as<Contract>()->lhs != inOrder) return std::nullopt;

  const Value guarded = beforeClearingNaN(root->operands[0]);
  const Value weights = uncast(guarded ? guarded : root->operands[0]);
  const auto* composite = weights->as<Composite>();
  if (!composite || composite->kind != CompositeKind(Softmax{rank - 1})) return std::nullopt;
  const std::optional<Scores> scores = parseScores(weights->operands[0], kMostMasks);
  if (!scores) return std::nullopt;

  const Value matmul = scores->matmul;
  const Multiple queries = asScaled(matmul->operands[0], uses);
  const Multiple keys = asScaled(matmul->operands[1], uses);
  Attention attention{.scale = scores->scale * queries.factor * keys.factor,
                      .clearsNaN = guarded != nullptr,
                      .cap = scores->cap};
  attention.masked = scores->masked.value_or(attention.masked);
  Match match{{queries.of, keys.of, root->operands[1]}};
  for (const Scores::Mask& mask : scores->masks) match.leaves.push_back(mask.value);

  match.build = [=, masks = scores->masks](Builder& b, std::vector<Value> operands) {
    const Contract& first = *matmul->as<Contract>();
    for (int side : {0, 1}) {
      operands[side] = arrange(b, b.reshape(operands[side], matmul->operands[side]->shape()),
                               side == 0 ? first.lhs : first.rhs, rank, rank - 2 + side, rank);
    }
    operands[2] = arrange(b, operands[2], root->as<Contract>()->rhs, rank, rank, rank - 1);
    for (size_t i = 0; i < masks.size(); ++i) {
      if (masks[i].hiding) operands[3 + i] = b.map(Opcode::Not, {operands[3 + i]});
    }
    return b.composite(attention, operands);
  };
  return match;
}

}  // namespace salicon
