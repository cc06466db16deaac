#include "backend/common/signal/recurrent_cell.h"

namespace salicon {
namespace {

using kernel::Vector;

// The slots are two for the hidden state, which a step reads in one and writes in the other, one
// for each other state, and with late gates one for the gated state and one for each early product.

Expr slotOfState(int state, Expr step) { return state == 0 ? mod(step, 2) : Expr(1 + state); }
int slotOfGated(const Recurrence& op) { return 1 + op.states; }
int slotOfProduct(const Recurrence& op, int gate) { return 2 + op.states + gate; }

Vector applyInCell(kernel::Builder& b, Value node, const std::vector<Vector>& operands, int lanes) {
  if (const auto* constant = node->as<Constant>()) return b.literal(constant->tensor.at(0), lanes);
  if (node->isMap(Opcode::Cast)) return cast(operands[0], node->dtype());
  return kernel::compute(node->as<Map>()->opcode, {operands.begin(), operands.end()});
}

}  // namespace

std::optional<RecurrentLayer> RecurrentLayer::of(const Group& group) {
  const Value node = group.anchor;
  const auto* op = node ? node->asComposite<Recurrence>() : nullptr;
  const int64_t size = op ? node->shape()[3].constant().value_or(0) : 0;
  if (size == 0) return std::nullopt;
  return RecurrentLayer{
      node, *op, std::ssize(op->directions), node->operands[0]->shape()[0], node->shape()[2], size};
}

int RecurrentLayer::slots() const {
  return op.lateGates > 0 ? slotOfProduct(op, gatesOf(0)) : slotOfGated(op);
}

Needs RecurrentLayer::needs(std::optional<Panel> panel, bool isStepwise, int64_t width) const {
  Needs needs;
  needs.operands.resize(node->operands.size());
  for (int64_t direction = 0; direction < directions; ++direction) {
    const size_t fed = operandsOf(op, node->operands, direction).first;
    needs.operands[fed].innermost = 2;
    needs.operands[fed + 1].panel = panel;
  }
  if (!isStepwise) return needs;
  needs.workspaces.push_back({"states", {node->dtype(), {directions, batch, slots(), width}}});
  needs.launches = 1 + steps * stages();
  return needs;
}

RecurrentCell::RecurrentCell(Lowering& lowering, const RecurrentLayer& layer, int direction,
                             int64_t width)
    : RecurrentCell(lowering, layer, direction, width, lowering.reader.workspaces().at(0),
                    -direction * layer.batch) {
  isStepwise_ = true;
}

RecurrentCell::RecurrentCell(Lowering& lowering, const RecurrentLayer& layer, int direction,
                             int64_t width, kernel::ArrayId memory, Expr first)
    : lowering_(lowering),
      layer_(layer),
      direction_(direction),
      operands_(operandsOf(layer.op, layer.node->operands, direction)),
      width_(width),
      memory_(memory),
      origin_(-first * layer.slots() * width) {}

void RecurrentCell::forEachPhase(const std::function<void()>& start,
                                 const std::function<void(Expr, int)>& advance) const {
  kernel::Builder& b = lowering_.b;
  const int stages = layer_.stages();
  if (!isStepwise_) {
    start();
    return b.loop("step", layer_.steps, [&](Expr step) {
      for (int stage = 0; stage < stages; ++stage) advance(step, stage);
    });
  }
  const Expr launch = selectionOf(layer_.node).candidate().needs.launchIndex();
  b.when(less(launch, 1), start);
  b.when(less(0, launch), [&] {
    const Expr step = b.bind("step", floorDiv(launch - 1, stages), layer_.steps);
    for (int stage = 0; stage < stages; ++stage) {
      b.when(equal(mod(launch - 1, stages), stage), [&] { advance(step, stage); });
    }
  });
}

kernel::Address RecurrentCell::addressOf(Expr slot, Expr sequence, Expr unit) const {
  return {memory_, origin_ + (sequence * layer_.slots() + slot) * width_ + unit};
}

kernel::Ref RecurrentCell::at(Expr slot, const Units& units) const {
  return lowering_.b.at(addressOf(slot, units.sequence, units.unit), units.lanes);
}

Vector RecurrentCell::read(Value operand, Coordinates position, const Units& units) const {
  return lowering_.reader.read(operand,
                               {std::move(position), less(units.unit, layer_.size), units.lanes});
}

void RecurrentCell::write(Expr row, const Units& units, const Vector& value) const {
  lowering_.writer.write(
      {{row, direction_, units.sequence, units.unit}, less(units.unit, layer_.size), units.lanes},
      value);
}

void RecurrentCell::start(const Units& units) const {
  for (int state = 0; state < layer_.op.states; ++state) {
    const Vector first = read(operands_.initial[state], {units.sequence, units.unit}, units);
    at(slotOfState(state, 0), units) = first;
    lowering_.b.when(less(layer_.steps, 1), [&] { write(layer_.steps + state, units, first); });
  }
}

Vector RecurrentCell::left(Expr step, int stage, Expr sequence, Expr k, int lanes,
                           Expr mask) const {
  kernel::Address address =
      addressOf(stage == 0 ? slotOfState(0, step) : slotOfGated(layer_.op), sequence, k);
  address.mask = mask;
  return lowering_.b.load(address, lanes);
}

Vector RecurrentCell::weights(Expr gate, Expr unit, Expr k, int lanes, Expr mask) const {
  return lowering_.reader.readOr(operands_.weights, {{gate, unit, k}, mask, lanes}, 0);
}

void RecurrentCell::finish(Expr step, int stage, const Units& units,
                           std::vector<Vector> products) const {
  kernel::Builder& b = lowering_.b;
  const Recurrence& op = layer_.op;
  const Expr time = op.directions[direction_].isReversed ? layer_.steps - 1 - step : step;
  for (int gate = layer_.firstGateOf(stage); gate-- > 0;) {
    products.insert(products.begin(), at(slotOfProduct(op, gate), units).load());
  }
  const auto readInput = [&](CellInput input) -> Vector {
    const int index = input.index;
    if (input.kind == CellInput::kProduct) return products.at(index);
    if (input.kind == CellInput::kState) return at(slotOfState(index, step), units);
    if (input.kind == CellInput::kParameter) {
      return read(operands_.parameters[index], {units.unit}, units);
    }
    const Vector fed =
        read(operands_.fed, {time, units.sequence, index * layer_.size + units.unit}, units);
    return input.kind == CellInput::kFed ? fed : products.at(index) + fed;
  };
  CellEvaluator<Vector> cell(op, direction_, readInput,
                             [&](Value node, const std::vector<Vector>& operands) {
                               return applyInCell(b, node, operands, units.lanes);
                             });
  if (stage + 1 < layer_.stages()) {
    at(slotOfGated(op), units) = cell.gatedHidden();
    for (int gate = 0; gate < layer_.gatesOf(stage); ++gate) {
      at(slotOfProduct(op, gate), units) = products[gate];
    }
    return;
  }

  std::vector<Vector> next;
  next.reserve(op.states);
  for (int state = 0; state < op.states; ++state) next.push_back(cell.nextState(state));
  Vector output = next[0];
  if (operands_.lengths) {
    const Vector length = lowering_.reader.read(operands_.lengths, {{units.sequence, 0}});
    const Vector isInside = b.index(time, 1) < length;
    output = select(isInside, output, 0);
    for (int state = 0; state < op.states; ++state) {
      next[state] = select(isInside, next[state], at(slotOfState(state, step), units));
    }
  }
  for (int state = 0; state < op.states; ++state) {
    at(slotOfState(state, step + 1), units) = next[state];
  }
  write(time, units, output);
  b.when(lessEqual(layer_.steps - 1, step), [&] {
    for (int state = 0; state < op.states; ++state) write(layer_.steps + state, units, next[state]);
  });
}

}  // namespace salicon
