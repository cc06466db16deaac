#include "backend/common/producer.h"

#include <algorithm>
#include <array>
#include <set>

namespace salicon {

Value likelyProducerOf(const Matmul& matmul) {
  // An epilogue is short, and of two matmuls that meet in one, the later has it.
  constexpr int kMostVisited = 64;
  const auto later = [](Value lhs, Value rhs) { return lhs->id > rhs->id; };
  std::set<Value, decltype(later)> pending{matmul.lhs()};
  for (int visited = 0; !pending.empty() && visited < kMostVisited; ++visited) {
    const Value value = pending.extract(pending.begin()).value();
    if (value->foldable) continue;
    if (value->as<Contract>()) {
      const Matmul producer(value);
      const bool isPlain = producer.rhs()->foldable && producer.suitsTiles() &&
                           producer.k().isConstant() && isFloat(value->dtype()) &&
                           producer.accumulator() == matmul.accumulator();
      return isPlain ? value : nullptr;
    }
    if (!value->as<View>() && !value->as<Map>()) return nullptr;
    pending.insert(value->operands.begin(), value->operands.end());
  }
  return nullptr;
}

Value producerIn(const Group& group) {
  for (Value node : group.nodes) {
    if (node->as<Contract>() && node != group.anchor) return node;
  }
  return nullptr;
}

bool Producer::follows(Value value) const {
  std::set<Value> after{node_};
  for (Value node : lowering_->group.nodes) {
    if (std::ranges::any_of(node->operands, [&](Value in) { return after.contains(in); })) {
      after.insert(node);
    }
  }
  return after.contains(value);
}

Coordinates Producer::positionOf(Value value, Coordinates position) const {
  while (value != node_) {
    const Value source =
        *std::ranges::find_if(value->operands, [&](Value in) { return follows(in); });
    if (const auto* view = value->as<View>()) {
      position = sourcePosition(view->step, source->shape(), position).coordinates;
    }
    value = source;
  }
  return position;
}

void Producer::compute(Value value, std::span<const MaskedIndex> indices, const Use& use) const {
  constexpr int64_t kUnrolledK = 4;
  kernel::Builder& b = lowering_->b;
  const Matmul matmul(node_);
  const Contraction& parts = matmul.parts();
  const int lanes = indices.front().lanes;
  const kernel::ArrayId sums = b.declare("produced", kernel::Space::Register, matmul.accumulator(),
                                         std::ssize(indices) * lanes);
  const auto sum = [&](size_t i) { return b.vectorAt(sums, static_cast<int64_t>(i), lanes); };
  std::vector<Coordinates> points;
  for (size_t i = 0; i < indices.size(); ++i) {
    points.push_back(positionOf(value, indices[i].at));
    points.back().resize(parts.extents.size());
    sum(i) = 0;
  }

  Shape steps = pick(parts.extents, parts.k);
  const int64_t step = isMultipleOf(steps.back(), kUnrolledK) ? kUnrolledK : 1;
  steps.back() = floorDiv(steps.back(), step);
  steps.emplace_back(step);
  b.loopNest("k", steps, kUnrolledK, [&](Coordinates k) {
    k.end()[-2] = k.end()[-2] * step + k.back();
    std::array<std::vector<std::pair<Coordinates, kernel::Vector>>, 2> loaded;
    const auto read = [&](size_t operand, size_t i) {
      const Contract& contract = *node_->as<Contract>();
      const Coordinates at = pick(points[i], operand == 0 ? contract.lhs : contract.rhs);
      for (const auto& [other, vector] : loaded[operand]) {
        if (other == at) return vector;
      }
      // Only lanes are masked, so what they share is always there.
      const bool varies =
          std::ranges::any_of(at, [&](Expr it) { return it.dependsOn(kernel::lane(lanes)); });
      const kernel::Vector vector = lowering_->reader.read(
          node_->operands[operand], {at, varies ? indices[i].mask : always(), lanes});
      return loaded[operand].emplace_back(at, cast(vector, matmul.accumulator())).second;
    };
    for (size_t i = 0; i < indices.size(); ++i) {
      for (size_t axis = 0; axis < parts.k.size(); ++axis) points[i][parts.k[axis]] = k[axis];
      const kernel::Vector weights = read(1, i);
      sum(i) = fma(read(0, i), weights, sum(i));
    }
  });
  for (size_t i = 0; i < indices.size(); ++i) {
    use(i, lowering_->reader.readGiven(value, indices[i], node_, sum(i)));
  }
}

}  // namespace salicon
