#include "backend/common/sequence_grid.h"

#include <algorithm>
#include <utility>

#include "ir/expr/symbolic_bounds.h"
#include "ir/support/error.h"

namespace salicon {
namespace {

/// Moves each access of a buffer that has copies to the copy of this slot.
void addressCopies(kernel::Block& block, Expr slot, const Plan& plan, const Launch& launch) {
  for (kernel::Statement& statement : block) {
    kernel::forEachAddress(statement, [&](kernel::Address& address) {
      if (address.array >= std::ssize(launch.arguments)) return;
      const Buffer& buffer = plan.buffers[launch.arguments[address.array].buffer];
      if (buffer.copies == 1) return;
      address.offset = address.offset + slot * (buffer.bytesOfACopy() / bytesOf(buffer.type.dtype));
    });
    addressCopies(statement.body, slot, plan, launch);
  }
}

}  // namespace

void repeatForEachSequence(kernel::Kernel& kernel, kernel::ArrayId table, const Plan& plan,
                           const EntryPlan& entry, const Launch& launch) {
  expect(kernel.tensorMaps.empty() && kernel.persistentBlocks == 0,
         "a kernel that is for each sequence lays out its own grid");
  const Sequences sequences = Sequences::of(entry.graph()).value();
  const Expr most = knownUpperBound(kernel.tasks, [&](Expr it) { return sequences.varies(it); });
  if (most.bounds().max <= 0) {
    kernel.tasks = 0;
    return;
  }
  const Expr task = Expr::symbol("%task_of_all", {0, sequences.slots * most.bounds().max - 1});
  const Expr slot = Expr::symbol("%slot_of_sequence", {0, sequences.slots - 1});
  const std::vector<Expr> held = heldDimensions(entry.graph());

  kernel::Block body{{kernel::Bind{sequences.index, floorDiv(task, max(most, 1))}}};
  int id = kernel::lastValueId(kernel);
  const auto load = [&](Expr symbol, int64_t column) {
    const kernel::SsaValue value{++id, DType::I64};
    body.push_back(
        {kernel::Load{{table, sequences.index * (1 + std::ssize(held)) + column}}, {}, value});
    body.push_back({kernel::Bind{symbol, 0}, {value}});
  };
  load(slot, 0);
  for (Expr length : sequences.lengths)
    load(length, 1 + (std::ranges::find(held, length) - held.begin()));

  const Expr own = mod(task, max(most, 1));
  if (!kernel.taskIndex.isConstant()) body.push_back({kernel::Bind{kernel.taskIndex, own}});
  addressCopies(kernel.body, slot, plan, launch);
  body.push_back({kernel::If{less(own, kernel.tasks)}, {}, {}, std::move(kernel.body)});
  kernel.body = std::move(body);
  kernel.tasks = sequences.count * most;
  kernel.taskIndex = task;

  std::vector<Expr> dimensions = entry.symbols;
  std::erase_if(dimensions, [&](Expr it) { return sequences.varies(it); });
  kernel::eliminateDeadCode(kernel);
  kernel::takeDimensions(kernel, dimensions);
  kernel::verify(kernel);
}

}  // namespace salicon
