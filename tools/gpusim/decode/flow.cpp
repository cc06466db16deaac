#include "tools/gpusim/decode/flow.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <queue>

namespace salicon::gpusim {
namespace {

constexpr uint32_t kNone = std::numeric_limits<uint32_t>::max();

struct BasicBlock {
  uint32_t begin;
  uint32_t end;
  std::vector<uint32_t> successors;  ///< In ascending order.
  std::vector<uint32_t> predecessors;
};

std::vector<BasicBlock> findBlocks(const std::vector<Instruction>& code) {
  std::vector<bool> startsBlock(code.size() + 1);
  startsBlock[0] = true;
  for (size_t index = 0; index < code.size(); ++index) {
    if (code[index].kind >= Instruction::Branch) startsBlock[index + 1] = true;
    if (code[index].hasTarget()) startsBlock[code[index].immediate] = true;
  }
  std::vector<BasicBlock> blocks;
  std::vector<uint32_t> blockOf(code.size());
  for (uint32_t index = 0; index < code.size(); ++index) {
    if (startsBlock[index]) blocks.push_back({index, index});
    ++blocks.back().end;
    blockOf[index] = blocks.size() - 1;
  }
  for (uint32_t index = 0; index < blocks.size(); ++index) {
    std::vector<uint32_t>& successors = blocks[index].successors;
    const Instruction& last = code[blocks[index].end - 1];
    if (last.kind <= Instruction::Branch) successors.push_back(index + 1);
    if (last.hasTarget()) successors.push_back(blockOf[last.immediate]);
    std::ranges::sort(successors);
    for (const uint32_t successor : successors) blocks[successor].predecessors.push_back(index);
  }
  return blocks;
}

/// When a row is alive. Instruction `i` reads at time `2i` and writes at `2i + 1`.
struct Lifetime {
  uint32_t first = kNone;
  uint32_t last = 0;

  void include(uint32_t time) {
    first = std::min(first, time);
    last = std::max(last, time);
  }
};

std::vector<Lifetime> findLifetimes(const Kernel& kernel) {
  const std::vector<BasicBlock> blocks = findBlocks(kernel.code);
  std::vector<Lifetime> lifetimes(kernel.rowCount);
  std::vector<std::vector<uint32_t>> writers(kernel.rowCount);
  std::vector<std::vector<uint32_t>> needers(kernel.rowCount);  // They read before any write.
  const auto endsWith = [](const std::vector<uint32_t>& list, uint32_t block) {
    return !list.empty() && list.back() == block;
  };
  for (uint32_t block = 0; block < blocks.size(); ++block) {
    for (uint32_t index = blocks[block].begin; index < blocks[block].end; ++index) {
      const Instruction& instruction = kernel.code[index];
      const auto read = [&](RowIndex row) {
        lifetimes[row].include(2 * index);
        if (endsWith(writers[row], block) || endsWith(needers[row], block)) return;
        needers[row].push_back(block);
      };
      std::ranges::for_each(instruction.inputs(), read);
      if (instruction.kind == Instruction::Warpgroup) {
        // What it writes it also reads, so reading is all that matters here.
        std::ranges::for_each(kernel.multiplies[instruction.immediate].rows, read);
      }
      if (instruction.condition != kNoRow) read(instruction.condition);
      for (const RowIndex row : instruction.outputs()) {
        lifetimes[row].include(2 * index + 1);
        if (!endsWith(writers[row], block)) writers[row].push_back(block);
      }
    }
  }

  // A row is alive on every path that leads back from a read to a write.
  std::vector<RowIndex> visitedFor(blocks.size(), kNoRow);
  for (RowIndex row = 0; row < kernel.rowCount; ++row) {
    for (std::vector<uint32_t>& pending = needers[row]; !pending.empty();) {
      const uint32_t block = pending.back();
      pending.pop_back();
      if (std::exchange(visitedFor[block], row) == row) continue;
      lifetimes[row].include(2 * blocks[block].begin);
      for (const uint32_t predecessor : blocks[block].predecessors) {
        lifetimes[row].include(2 * blocks[predecessor].end - 1);
        if (!std::ranges::binary_search(writers[row], predecessor)) pending.push_back(predecessor);
      }
    }
  }
  return lifetimes;
}

}  // namespace

void rankInstructions(Kernel& kernel) {
  // Reverse post-order. Visiting later successors first keeps nvcc's order wherever it is sound.
  std::vector<BasicBlock> blocks = findBlocks(kernel.code);
  std::vector<bool> visited(blocks.size());
  std::vector<uint32_t> stack{0};
  visited[0] = true;
  uint32_t rank = kernel.code.size();
  while (!stack.empty()) {
    BasicBlock& block = blocks[stack.back()];
    if (block.successors.empty()) {
      for (uint32_t index = block.end; index-- > block.begin;) kernel.code[index].rank = --rank;
      stack.pop_back();
      continue;
    }
    const uint32_t successor = block.successors.back();
    block.successors.pop_back();
    if (!visited[successor]) stack.push_back(successor);
    visited[successor] = true;
  }
}

void packRows(Kernel& kernel) {
  const std::vector<Lifetime> lifetimes = findLifetimes(kernel);
  std::vector<RowIndex> packed(kernel.rowCount, kNoRow);
  uint32_t count = 0;
  // These are filled once for many blocks, so they keep their rows.
  for (auto& [row, value] : kernel.constants) row = packed[row] = count++;
  for (auto& [row, special] : kernel.specials) row = packed[row] = count++;

  using TimeAndRow = std::pair<uint32_t, RowIndex>;
  std::vector<TimeAndRow> births;
  for (RowIndex row = 0; row < kernel.rowCount; ++row) {
    if (packed[row] == kNoRow && lifetimes[row].first != kNone) {
      births.emplace_back(lifetimes[row].first, row);
    }
  }
  std::ranges::sort(births);
  std::priority_queue<TimeAndRow, std::vector<TimeAndRow>, std::greater<>> deaths;
  std::vector<RowIndex> vacant;
  for (const auto& [time, row] : births) {
    for (; !deaths.empty() && deaths.top().first < time; deaths.pop()) {
      vacant.push_back(deaths.top().second);
    }
    if (vacant.empty()) vacant.push_back(count++);
    packed[row] = vacant.back();
    vacant.pop_back();
    deaths.emplace(lifetimes[row].last, packed[row]);
  }

  for (Instruction& instruction : kernel.code) {
    const size_t used = instruction.outputCount + instruction.inputCount;
    for (RowIndex& row : std::span(instruction.rows).first(used)) row = packed[row];
    if (instruction.condition != kNoRow) instruction.condition = packed[instruction.condition];
  }
  for (WarpgroupMultiply& multiply : kernel.multiplies) {
    for (RowIndex& row : multiply.rows) row = packed[row];
  }
  kernel.rowCount = count;
}

}  // namespace salicon::gpusim
