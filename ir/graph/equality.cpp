// When two operations are the same, so that one node may stand for another.
#include <algorithm>
#include <cstring>

#include "ir/graph/rewrite.h"

namespace salicon {
namespace {

bool areSameGraphs(const Graph& lhs, const Graph& rhs);

/// Of nodes of one type. Loops are compared as if both had the first one's index.
bool areSameOps(const Op& lhs, const Op& rhs) {
  // Each body has its own copy of a table.
  if (std::holds_alternative<Constant>(lhs) && std::holds_alternative<Constant>(rhs) &&
      !std::get<Constant>(lhs).guards && !std::get<Constant>(rhs).guards) {
    const Tensor& table = std::get<Constant>(lhs).tensor;
    return std::equal(table.data(), table.data() + table.bytes(),
                      std::get<Constant>(rhs).tensor.data());
  }
  const auto* loop = std::get_if<Loop>(&lhs);
  const auto* other = std::get_if<Loop>(&rhs);
  if (!loop || !other) return lhs == rhs;
  const auto rename = [&](Expr symbol) { return symbol == other->index ? loop->index : symbol; };
  return loop->tripCount == other->tripCount && loop->condition == other->condition &&
         areSameGraphs(*loop->body, substitute(*other->body, rename));
}

bool areSameGraphs(const Graph& lhs, const Graph& rhs) {
  const auto areSameNodes = [](Value a, Value b) {
    return a->type == b->type && areSameOps(a->op, b->op) &&
           std::ranges::equal(a->operands, b->operands, {}, &Node::id, &Node::id);
  };
  const auto areSameOutputs = [](const Output& a, const Output& b) {
    return a.value->id == b.value->id && a.replaces == b.replaces;
  };
  return std::ranges::equal(lhs.nodes(), rhs.nodes(), areSameNodes) &&
         std::ranges::equal(lhs.outputs(), rhs.outputs(), areSameOutputs);
}

}  // namespace

bool Constant::operator==(const Constant& other) const {
  if (tensor.dtype() != other.tensor.dtype() || tensor.extents() != other.tensor.extents()) {
    return false;
  }
  if (guards || other.guards) {
    return guards == other.guards && tensor.data() == other.tensor.data() && scope == other.scope &&
           parameter == other.parameter && recipe.result == other.recipe.result;
  }
  return tensor.data() == other.tensor.data() || tensor.size() == 0 ||
         (tensor.bytes() <= kMostBytesCompared &&
          std::memcmp(tensor.data(), other.tensor.data(), tensor.bytes()) == 0);
}

bool Recurrence::Direction::operator==(const Direction& other) const {
  return isReversed == other.isReversed &&
         (cell == other.cell || areSameGraphs(*cell, *other.cell));
}

bool Composite::operator==(const Composite& other) const {
  return kind == other.kind && selection == other.selection &&
         (body == other.body || areSameGraphs(*body, *other.body));
}

}  // namespace salicon
