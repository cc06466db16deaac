#include "tools/gpusim/decode/watch.h"

#include <unordered_map>

#include "tools/gpusim/hazards/register_checks.h"

namespace salicon::gpusim {
namespace {

using Watched = std::unordered_map<RowIndex, uint32_t>;

Watched findWatched(Kernel& kernel) {
  std::vector<std::vector<RowIndex>> joined(kernel.rowCount);
  for (const Instruction& instruction : kernel.code) {
    if (!instruction.isMove) continue;
    joined[instruction.rows[0]].push_back(instruction.rows[1]);
    joined[instruction.rows[1]].push_back(instruction.rows[0]);
  }
  // A constant is never written, so its other readers have nothing to learn from it.
  for (const auto& [row, value] : kernel.constants) joined[row].clear();

  Watched watched;
  std::vector<RowIndex> pending;
  const auto watch = [&](RowIndex row) {
    const auto [entry, isNew] = watched.try_emplace(row, watched.size());
    if (isNew) pending.push_back(row);
    return entry->second;
  };
  for (WarpgroupMultiply& multiply : kernel.multiplies) {
    for (const RowIndex row : multiply.rows) multiply.watched.push_back(watch(row));
  }
  while (!pending.empty()) {
    const RowIndex row = pending.back();
    pending.pop_back();
    for (const RowIndex other : joined[row]) watch(other);
  }
  return watched;
}

std::vector<uint32_t> watchedAmong(std::span<const RowIndex> rows, const Watched& watched) {
  std::vector<uint32_t> found;
  for (const RowIndex row : rows) {
    if (const auto entry = watched.find(row); entry != watched.end())
      found.push_back(entry->second);
  }
  return found;
}

}  // namespace

void watchWarpgroupRegisters(Kernel& kernel) {
  if (kernel.multiplies.empty()) return;
  const Watched watched = findWatched(kernel);
  kernel.watchedRegisters = watched.size();
  std::vector<Instruction> code;
  std::vector<uint32_t> movedTo;
  for (const Instruction& instruction : kernel.code) {
    movedTo.push_back(code.size());
    RegisterUse use{watchedAmong(instruction.inputs(), watched),
                    watchedAmong(instruction.outputs(), watched), instruction.isMove};
    if (!use.read.empty() || !use.written.empty()) {
      code.push_back({.handler = checkRegisterUse,
                      .immediate = std::ssize(kernel.registerUses),
                      .line = instruction.line});
      kernel.registerUses.push_back(std::move(use));
    }
    code.push_back(instruction);
  }
  for (Instruction& instruction : code) {
    if (instruction.hasTarget()) instruction.immediate = movedTo[instruction.immediate];
  }
  kernel.code = std::move(code);
}

}  // namespace salicon::gpusim
