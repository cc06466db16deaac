#include "backend/package/state_table.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "backend/package/overwritten_state.h"
#include "backend/toolchain/c_text.h"
#include "ir/support/error.h"

namespace salicon {
namespace {

Rows overwrittenRows(const Plan& plan) {
  Rows rows;
  for (const BufferId id : overwrittenStateOf(plan)) {
    const Buffer& buffer = plan.buffers[id];
    rows.push_back(braced({"kSaliconState", cInteger(buffer.offset), cInteger(buffer.bytes)}));
  }
  return rows;
}

/// The first entry has all the state that a slot holds.
Rows tensorRows(const Plan& plan, CArrays& arrays) {
  const EntryPlan& entry = plan.entries.front();
  const Graph& graph = entry.graph();
  const std::vector<Expr> held = heldDimensions(graph);
  Rows rows;
  for (const BufferId id : entry.buffers) {
    const Buffer& buffer = plan.buffers[id];
    if (buffer.region != Region::State || id == plan.seed) continue;
    const auto state = std::ranges::find_if(graph.outputs(), [&](const Output& it) {
      return it.replaces && graph.inputs()[*it.replaces]->as<Input>()->name == buffer.name;
    });
    if (state == graph.outputs().end()) continue;
    Rows axes;
    for (Expr extent : graph.inputs()[state->replaces.value()]->shape()) {
      const int64_t index = std::ranges::find(held, extent) - held.begin();
      axes.push_back(braced({cInteger(buffer.type.shape[axes.size()].value()),
                             cInteger(extent.isConstant() ? -1 : index)}));
    }
    rows.push_back(braced({cString(buffer.name), cInteger(static_cast<int>(buffer.type.dtype)),
                           cInteger(bytesOf(buffer.type.dtype)), cInteger(buffer.offset),
                           cInteger(buffer.bytesOfACopy()), fmt::to_string(buffer.startsEmpty),
                           arrays.addCounted("SaliconStateAxis", axes)}));
  }
  return rows;
}

}  // namespace

std::string stateFields(const Plan& plan, CArrays& arrays) {
  const Graph& first = plan.entries.front().graph();
  for (const EntryPlan& entry : plan.entries) {
    expect(heldDimensions(entry.graph()) == heldDimensions(first), "entries hold other dimensions");
  }
  const auto offsetOf = [&](std::optional<BufferId> id) {
    return id ? plan.buffers[*id].offset : 0;
  };
  const std::optional<Sequences> sequences = Sequences::of(first);
  const Chunks chunks = Chunks::of(first).value_or(Chunks());
  const Rows fields = {
      fmt::format(".zeroedStateBytes = {}", plan.zeroedStateBytes),
      fmt::format(".hasSeed = {}, .seedOffset = {}", plan.seed.has_value(), offsetOf(plan.seed)),
      ".overwritten = " + arrays.addCounted("SaliconArgument", overwrittenRows(plan)),
      fmt::format(".stateOnlyGrows = {}", stateOnlyGrows(plan)),
      ".stateTensors = " + arrays.addCounted("SaliconStateTensor", tensorRows(plan, arrays)),
      fmt::format(".slotCount = {}", sequences ? sequences->slots : 1),
      fmt::format(".sequenceTableOffset = {}", offsetOf(plan.sequenceTable)),
      fmt::format(".chunkTokens = {}, .allChunkTokens = {}", chunks.tokens, chunks.allTokens)};
  return fmt::to_string(fmt::join(fields, ",\n  "));
}

}  // namespace salicon
