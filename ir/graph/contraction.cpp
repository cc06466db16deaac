#include "ir/graph/contraction.h"

#include <algorithm>

namespace salicon {

Contraction::Contraction(Value node) : extents(node->shape()) {
  const Contract& contract = *node->as<Contract>();
  for (size_t axis = 0; axis < contract.lhs.size(); ++axis) {
    const size_t label = contract.lhs[axis];
    if (label >= extents.size()) extents.resize(label + 1, 1);
    extents[label] = node->operands[0]->shape()[axis];
  }
  for (int label = 0; label < std::ssize(extents); ++label) {
    if (extents[label] == 1) continue;
    const bool onLeft = contains(contract.lhs, label);
    const bool onRight = contains(contract.rhs, label);
    if (label >= node->rank()) {
      k.push_back(label);
    } else if (onLeft && onRight) {
      batch.push_back(label);
    } else {
      (onLeft ? m : n).push_back(label);
    }
  }
}

void Contraction::place(Coordinates& point, const Axes& labels, Expr index) const {
  const Coordinates coordinates = unflatten(index, pick(extents, labels));
  for (size_t i = 0; i < labels.size(); ++i) point[labels[i]] = coordinates[i];
}

bool Contraction::isBatchInnermost() const {
  const auto below = [&](const Axes& labels) {
    return labels.empty() || labels.back() < batch.back();
  };
  return !batch.empty() && below(m) && below(n);
}

}  // namespace salicon
