// Exporters spell grouped-query attention by repeating each head of the keys and the values. With
// the repeats as an axis of their own, a kernel reads each head once for its whole group.
#include <algorithm>
#include <span>

#include "ir/graph/rewrite.h"
#include "ir/graph/viewed.h"

namespace salicon {
namespace {

/// Whether each aligned run of so many heads shows one head.
bool repeatsHeads(Value matrices, int64_t run) {
  const Viewed viewed(matrices);
  Coordinates at = anyPosition(matrices->shape());
  const int64_t heads = matrices->shape().end()[-3].value();
  const Expr member = Expr::symbol("%member", {0, run - 1});
  const Expr group = heads == run ? 0 : Expr::symbol("%group", {0, heads / run - 1});
  at.end()[-3] = group * run + member;
  return std::ranges::none_of(viewed.views, &Node::asView<Pad>) &&
         !viewed.sourceIndex(at).dependsOn(member);
}

/// The most heads of queries that share their keys and values.
int64_t groupSizeOf(Value attention) {
  const int64_t heads = attention->rank() < 3 ? 1 : attention->shape().end()[-3].bounds().max;
  const auto hasHeads = [&](Value it) { return it->rank() >= 3 && it->shape().end()[-3] == heads; };
  const auto matrices = std::span(attention->operands).first(3);
  if (!std::ranges::all_of(matrices, hasHeads)) return 1;
  int64_t size = heads;
  while (size > 1 && (heads % size != 0 || !repeatsHeads(matrices[1], size) ||
                      !repeatsHeads(matrices[2], size))) {
    --size;
  }
  return size;
}

}  // namespace

Graph groupHeads(const Graph& graph) {
  return rewrite(graph, [](Builder& b, Value node, std::vector<Value> operands) -> Value {
    const int64_t size = node->asComposite<Attention>() ? groupSizeOf(node) : 1;
    if (size <= 1) return nullptr;
    const int64_t groups = node->shape().end()[-3].value() / size;
    for (size_t i = 0; i < operands.size(); ++i) {
      Value& operand = operands[i];
      const int axis = operand->rank() - 3;
      if (axis < 0) continue;
      if (i == 1 || i == 2) operand = b.slice(operand, axis, 0, groups, size);
      Shape shape = operand->shape();
      const bool isSplit = i != 1 && i != 2 && shape[axis] != 1;
      if (isSplit) shape[axis] = groups;
      shape.insert(shape.begin() + axis + 1, isSplit ? size : 1);
      operand = b.reshape(operand, shape);
    }
    return b.reshape(b.composite(node->as<Composite>()->kind, operands), node->shape());
  });
}

}  // namespace salicon
