#include "backend/common/reader.h"

#include <algorithm>
#include <utility>

#include "ir/support/error.h"
#include "ir/support/overloaded.h"

namespace salicon {
namespace {

using kernel::Address;
using kernel::Vector;

bool variesByLane(Expr expr, int lanes) { return expr.dependsOn(kernel::lane(lanes)); }

/// The mask without its conditions on axes that a broadcast repeats, if the rest keep the index
/// within `shape`. All the rows of a tile then share one load of their bias.
Expr maskWithin(const MaskedIndex& maskedIndex, const Shape& shape) {
  Expr inside = always();
  for (size_t axis = 0; axis < shape.size(); ++axis)
    inside = both(inside, isWithin(maskedIndex.at[axis], shape[axis]));
  return both(maskedIndex.mask, inside) == maskedIndex.mask ? inside : maskedIndex.mask;
}

}  // namespace

MaskedIndex oneLane(const MaskedIndex& maskedIndex, int index) {
  const auto fix = [&](Expr expr) {
    return substitute(expr, kernel::lane(maskedIndex.lanes), index);
  };
  MaskedIndex single{.mask = fix(maskedIndex.mask)};
  std::ranges::transform(maskedIndex.at, std::back_inserter(single.at), fix);
  return single;
}

Reader::Reader(kernel::Builder& b, const Plan& plan, const Launch& launch)
    : b_(b), plan_(plan), group_(launch.group) {
  const auto declare = [&](Value value, bool source) {
    const Placement& place = launch.arguments[arguments_.size()];
    const Buffer& buffer = plan.buffers[place.buffer];
    const char* role = source ? (buffer.region == Region::Weights ? "weights" : "in")
                       : std::ranges::count(group_.stageResults(), value) > 0 ? "stage"
                                                                              : "out";
    // Values that are updated in place share a buffer, which is named for the first.
    const std::string& name = buffer.region == Region::Arena ? value->origin().name : buffer.name;
    arguments_[value] = {b.addBuffer(role, buffer.type.dtype, name), &place, source};
  };
  for (Value source : group_.sources) declare(source, true);
  for (Value result : group_.results) declare(result, false);
  // A source that a result overwrites is read through the result's pointer, so that none alias.
  for (Value source : group_.sources) {
    for (Value result : group_.results) {
      if (*arguments_[source].place != *arguments_[result].place) continue;
      arguments_[source].array = arguments_[result].array;
    }
  }
  for (const Placement& place : std::span(launch.arguments).subspan(arguments_.size())) {
    const bool isStatus = place.buffer == plan.statusWord;
    const kernel::ArrayId array =
        b.addBuffer(isStatus ? "status" : "workspace", plan.buffers[place.buffer].type.dtype);
    if (isStatus) {
      status_ = array;
    } else {
      workspaces_.push_back(array);
    }
  }
}

bool Reader::isInPlace(Value value) const {
  return isSource(value) && *arguments_.at(value).place == *arguments_.at(group_.results[0]).place;
}

bool Reader::isSource(Value value) const {
  const auto found = arguments_.find(value);
  return found != arguments_.end() && found->second.isSource;
}

Address Reader::addressOf(Value value, const MaskedIndex& maskedIndex) const {
  const Argument& argument = arguments_.at(value);
  return {argument.array, plan_.offsetOf(*argument.place, maskedIndex.at), maskedIndex.mask};
}

std::optional<Address> Reader::locate(Value value, const MaskedIndex& maskedIndex) const {
  if (isSource(value) && providers_.contains(value)) return std::nullopt;
  if (isSource(value)) return addressOf(value, maskedIndex);
  if (widens(value)) return locate(value->operands[0], maskedIndex);
  const auto* pad = value->asView<Pad>();
  if (!value->as<View>() || (pad && !pad->fill.isZero())) return std::nullopt;
  const Value source = value->operands[0];
  auto [at, inside] = sourcePosition(value->as<View>()->step, source->shape(), maskedIndex.at);
  return locate(source, {std::move(at), both(maskedIndex.mask, inside), maskedIndex.lanes});
}

Vector Reader::read(Value value, const MaskedIndex& maskedIndex) {
  known_.clear();
  return evaluate(value, maskedIndex);
}

Vector Reader::readOr(Value value, const MaskedIndex& maskedIndex, double fill) {
  known_.clear();
  return evaluateOr(value, maskedIndex, maskedIndex.mask, Scalar::of(value->dtype(), fill));
}

Vector Reader::readGiven(Value value, const MaskedIndex& maskedIndex, Value producer,
                         const Vector& produced) {
  given_ = producer;
  givenElements_ = produced;
  const Vector elements = read(value, maskedIndex);
  given_ = nullptr;
  return elements;
}

std::vector<Vector> Reader::computeResults(std::span<const Value> results,
                                           const MaskedIndex& maskedIndex, Value anchor,
                                           std::optional<Vector> elements) {
  known_.clear();
  given_ = anchor;
  givenElements_ = elements;
  std::vector<Vector> computed;
  computed.reserve(results.size());
  for (Value result : results) computed.push_back(evaluate(result, maskedIndex));
  given_ = nullptr;
  return computed;
}

Vector Reader::literal(const Scalar& value, int lanes) {
  return b_.literal({computeType(value.dtype), value.real, value.integer}, lanes);
}

Vector Reader::evaluate(Value value, const MaskedIndex& maskedIndex) {
  if (maskedIndex.mask == 0) return literal(Scalar::of(value->dtype(), 0), maskedIndex.lanes);
  if (value == given_) return givenElements_.value();
  for (auto [known, end] = known_.equal_range(value); known != end; ++known) {
    const MaskedIndex& other = known->second.maskedIndex;
    if (other.at == maskedIndex.at && other.mask == maskedIndex.mask &&
        other.lanes == maskedIndex.lanes) {
      return known->second.vector;
    }
  }
  const auto provider = providers_.find(value);
  const Vector vector = provider != providers_.end() ? ask(provider->second, maskedIndex)
                        : isSource(value)            ? load(value, maskedIndex)
                                                     : compute(value, maskedIndex);
  known_.insert({value, {maskedIndex, vector}});
  return vector;
}

Vector Reader::ask(const Provider& provider, const MaskedIndex& maskedIndex) {
  // What it reads may be within loops of its own.
  auto known = std::exchange(known_, {});
  const Vector elements = provider(maskedIndex);
  known_ = std::move(known);
  return elements;
}

Vector Reader::evaluateOr(Value value, MaskedIndex maskedIndex, Expr inside, const Scalar& fill) {
  maskedIndex.mask = both(maskedIndex.mask, inside);
  if (inside == always()) return evaluate(value, maskedIndex);
  if (const auto address = fill.isZero() ? locate(value, maskedIndex) : std::nullopt) {
    return cast(b_.load(*address, maskedIndex.lanes), computeType(value->dtype()));
  }
  const Vector elements = evaluate(value, maskedIndex);
  return select(inside, elements, literal(fill, maskedIndex.lanes));
}

Vector Reader::load(Value source, const MaskedIndex& maskedIndex) {
  // Such as the place values that unpack a byte. As literals they become shifts and masks.
  constexpr int64_t kFewElements = 4;
  if (const auto* constant = source->as<Constant>(); constant && !constant->guards &&
                                                     constant->tensor.size() <= kFewElements &&
                                                     !isFloat(source->dtype())) {
    const std::optional<int64_t> index = flatten(maskedIndex.at, source->shape()).constant();
    if (index && *index >= 0 && *index < constant->tensor.size()) {
      return literal(constant->tensor.at(*index), maskedIndex.lanes);
    }
    const Expr position = flatten(maskedIndex.at, source->shape());
    if (position.symbols() == std::vector{kernel::lane(maskedIndex.lanes)}) {
      std::vector<Vector> lanes(maskedIndex.lanes);
      for (int i = 0; i < maskedIndex.lanes; ++i) lanes[i] = load(source, oneLane(maskedIndex, i));
      return join(lanes);
    }
  }
  Address address = addressOf(source, maskedIndex);
  if (variesByLane(address.mask, maskedIndex.lanes) &&
      !variesByLane(address.offset, maskedIndex.lanes)) {
    // One element for all lanes stays one load: it only has to be safe.
    address.mask = isWithin(address.offset, elementCount(arguments_.at(source).place->frame));
  }
  return cast(b_.load(address, maskedIndex.lanes), computeType(source->dtype()));
}

Vector Reader::compute(Value node, const MaskedIndex& maskedIndex) {
  const auto operand = [&](size_t i) { return evaluate(node->operands[i], maskedIndex); };
  return std::visit(
      Overloaded{
          [&](const Constant& constant) {
            return literal(constant.tensor.at(0), maskedIndex.lanes);
          },
          [&](const Iota& iota) {
            const Expr steps = maskedIndex.at.empty() ? 0 : maskedIndex.at[iota.axis];
            return b_.index(iota.start + steps * iota.step, maskedIndex.lanes);
          },
          [&](const Map& map) {
            if (map.opcode == Opcode::Cast) {
              return cast(cast(operand(0), node->dtype()), computeType(node->dtype()));
            }
            if (map.opcode == Opcode::Bitcast) {
              const Vector bits = cast(operand(0), node->operands[0]->dtype());
              return cast(bitcast(bits, node->dtype()), computeType(node->dtype()));
            }
            std::vector<kernel::Operand> operands;
            operands.reserve(node->operands.size());
            for (size_t i = 0; i < node->operands.size(); ++i) operands.emplace_back(operand(i));
            return kernel::compute(map.opcode, operands);
          },
          [&](const View& view) {
            const Value source = node->operands[0];
            auto [at, inside] = sourcePosition(view.step, source->shape(), maskedIndex.at);
            MaskedIndex moved{std::move(at), maskedIndex.mask, maskedIndex.lanes};
            if (node->asView<Broadcast>()) moved.mask = maskWithin(moved, source->shape());
            const auto* pad = node->asView<Pad>();
            return pad ? evaluateOr(source, moved, inside, pad->fill) : evaluate(source, moved);
          },
          [&](const Gather&) { return gather(node, maskedIndex); },
          [&](const Check&) { return check(node, maskedIndex); },
          [&](const Materialize&) { return operand(0); },
          [&](const Stack&) {
            MaskedIndex own = maskedIndex;
            own.at.erase(own.at.begin());
            return evaluate(node->operands[0], own);
          },
          [&](const auto&) -> Vector { internalError("a group reads through a second anchor"); },
      },
      node->op);
}

Vector Reader::gather(Value node, const MaskedIndex& maskedIndex) {
  const Value data = node->operands[0];
  const Value indices = node->operands[1];
  const int axis = node->as<Gather>()->axis;
  const auto first = maskedIndex.at.begin() + axis;
  MaskedIndex ofIndex{.at = {first, first + indices->rank()}, .mask = maskedIndex.mask};

  if (std::ranges::any_of(ofIndex.at,
                          [&](Expr at) { return variesByLane(at, maskedIndex.lanes); })) {
    std::vector<Vector> lanes(maskedIndex.lanes);
    for (int i = 0; i < maskedIndex.lanes; ++i) lanes[i] = evaluate(node, oneLane(maskedIndex, i));
    return join(lanes);
  }
  if (variesByLane(ofIndex.mask, maskedIndex.lanes)) {
    ofIndex.mask = always();
    for (int i = 0; i < indices->rank(); ++i) {
      ofIndex.mask = both(ofIndex.mask, isWithin(ofIndex.at[i], indices->shape()[i]));
    }
  }
  MaskedIndex ofData = maskedIndex;
  const Expr extent = data->shape()[axis];
  const auto gap =
      ofData.at.erase(ofData.at.begin() + axis, ofData.at.begin() + axis + indices->rank());
  ofData.at.insert(gap, b_.bind("picked", evaluate(indices, ofIndex), extent));
  ofData.mask = both(ofData.mask, less(0, extent));  // A failed Check's 0 is not in an empty axis.
  return evaluate(data, ofData);
}

Vector Reader::check(Value node, const MaskedIndex& maskedIndex) {
  const int lanes = maskedIndex.lanes;
  const Vector holds = evaluate(node->operands[0], maskedIndex);
  const Vector isRead = b_.condition(maskedIndex.mask, lanes);
  const Vector fails = !holds;
  const Expr failed = b_.holds("failed", reduceLanes(Opcode::Or, fails & isRead));
  const int64_t id =
      std::ranges::find(plan_.failures, node, &Failure::node) - plan_.failures.begin() + 1;
  b_.store({status_, 0, failed}, b_.literal(Scalar::ofInteger(DType::I32, id), 1));
  return select(holds, evaluate(node->operands[1], maskedIndex), 0);
}

}  // namespace salicon
