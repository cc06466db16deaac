#include "passes/bufferize/buffers.h"

#include <algorithm>

#include "ir/graph/parameters.h"
#include "ir/graph/text/provenance.h"
#include "passes/bufferize/usage.h"

namespace salicon {
namespace {

/// Whether the state has an extent that starts at 0, because no caller's input gives it.
bool startsEmpty(const Graph& graph, Value state) {
  const auto isGiven = [&](Expr extent) {
    return std::ranges::any_of(graph.givenInputs(), [&](Value input) {
      return std::ranges::count(givenShape(input), extent) != 0;
    });
  };
  return std::ranges::any_of(
      state->shape(), [&](Expr extent) { return extent.bounds().min == 0 && !isGiven(extent); });
}

/// That of the largest parameter that it was made from, if any.
std::string nameOfWeight(Value constant) {
  const std::vector<std::string> parameters = parametersOf(constant);
  return parameters.empty() ? constant->origin().name : parameters.front();
}

}  // namespace

Placement Buffers::add(Buffer buffer) {
  buffer.bytes = entry_.bounds.bytesOf(buffer.type);
  if (buffer.copies > 1) buffer.bytes = footprint(buffer) * buffer.copies;
  buffer.firstStep = buffer.lastStep = static_cast<int>(plan_.steps.size());
  if (buffer.order.empty()) buffer.order = allAxes(static_cast<int>(buffer.type.shape.size()));
  plan_.buffers.push_back(std::move(buffer));
  return adopt(static_cast<BufferId>(plan_.buffers.size()) - 1);
}

Placement Buffers::addWeight(Value constant) {
  const Tensor& tensor = constant->as<Constant>()->tensor;
  return share({.name = nameOfWeight(constant),
                .region = Region::Weights,
                .type = constant->type,
                .contents = tensor,
                .constant = constant});
}

Placement Buffers::addState(Value input, Value next) {
  Shape capacity;
  for (int axis = 0; axis < input->rank(); ++axis) {
    capacity.emplace_back(entry_.bounds.of(max(input->shape()[axis], next->shape()[axis])));
  }
  const Input& state = *input->as<Input>();
  const bool isEmpty = startsEmpty(entry_.graph(), input);
  const Placement place = share({.name = state.name,
                                 .region = state.isVariable ? Region::Variables : Region::State,
                                 .type = {input->dtype(), capacity},
                                 .contents = state.initial ? *state.initial : Tensor(),
                                 .startsEmpty = isEmpty,
                                 .copies = copiesOf(/*isPerSequence=*/true)});
  plan_.buffers[place.buffer].startsEmpty &= isEmpty;
  if (state.seeded) plan_.seed = place.buffer;
  if (state.isLearningRate) entry_.learningRate = place.buffer;
  if (state.isGradientSum) entry_.gradientSums.insert(place.buffer);
  return place;
}

Placement Buffers::statusWord() {
  if (!plan_.statusWord)
    plan_.statusWord = add({.name = "status", .type = {DType::I32, {}}}).buffer;
  return adopt(*plan_.statusWord);
}

Placement Buffers::addWorkspace(const WorkspaceNeeds& needs, bool isPerSequence) {
  const Buffer buffer{.name = needs.name,
                      .region = needs.staysZero ? Region::State : Region::Arena,
                      .type = needs.type,
                      .copies = copiesOf(isPerSequence)};
  return needs.staysZero ? share(buffer) : add(buffer);
}

void Buffers::addSequenceTable() {
  const Shape shape{sequences_.value().slots, 1 + std::ssize(heldDimensions(entry_.graph()))};
  plan_.sequenceTable = share({"sequence table", Region::State, {DType::I64, shape}}).buffer;
}

Placement Buffers::share(Buffer buffer) {
  const bool isWeight = buffer.region == Region::Weights;
  const auto [found, isNew] = shared_.try_emplace(
      {buffer.region, toString(buffer.type), isWeight ? provenanceOf(buffer.constant) : buffer.name,
       isWeight ? buffer.contents.view() : "", buffer.copies});
  if (isNew) found->second = add(std::move(buffer)).buffer;
  return adopt(found->second);
}

Placement Buffers::adopt(BufferId id) {
  entry_.buffers.insert(id);
  return whole(id, plan_.buffers[id].type.shape);
}

}  // namespace salicon
