#include "passes/bufferize/buffers.h"

#include <algorithm>

#include "ir/graph/parameters.h"

namespace salicon {
namespace {

/// Whether the state has an extent that starts at 0, because no caller's input gives it.
bool startsEmpty(const Graph& graph, Value state) {
  const auto isGiven = [&](Expr extent) {
    for (int i = 0; Value input : graph.inputs()) {
      if (!graph.replacementOf(i++) && std::ranges::count(givenShape(input), extent) != 0)
        return true;
    }
    return false;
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
                .constant = constant},
               {reinterpret_cast<const char*>(tensor.data()), static_cast<size_t>(tensor.bytes())});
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
                                 .startsEmpty = isEmpty},
                                state.name);
  plan_.buffers[place.buffer].startsEmpty &= isEmpty;
  if (state.seeded) plan_.seed = place.buffer;
  if (state.isLearningRate) entry_.learningRate = place.buffer;
  return place;
}

Placement Buffers::statusWord() {
  if (!plan_.statusWord)
    plan_.statusWord = add({.name = "status", .type = {DType::I32, {}}}).buffer;
  return adopt(*plan_.statusWord);
}

Placement Buffers::addWorkspace(const WorkspaceNeeds& needs) {
  return needs.staysZero ? share({needs.name, Region::State, needs.type}, needs.name)
                         : add({needs.name, Region::Arena, needs.type});
}

Placement Buffers::share(Buffer buffer, std::string_view identity) {
  const auto [found, isNew] = shared_.try_emplace({buffer.region, toString(buffer.type), identity});
  if (isNew) found->second = add(std::move(buffer)).buffer;
  return adopt(found->second);
}

Placement Buffers::adopt(BufferId id) {
  entry_.buffers.insert(id);
  return whole(id, plan_.buffers[id].type.shape);
}

}  // namespace salicon
