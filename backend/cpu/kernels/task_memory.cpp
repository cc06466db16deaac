#include "backend/cpu/kernels/task_memory.h"

#include "backend/cpu/kernels/runs.h"

namespace salicon::cpu {
namespace {

constexpr int64_t kMostTaskScratchBytes = 256 << 10;
constexpr int64_t kMostTasksInWorkspaces = 16;

}  // namespace

bool TaskMemory::fitsScratch() const {
  int64_t bytes = 0;
  for (const WorkspaceNeeds& array : arrays_) bytes += maxBytes(array.type);
  return bytes <= kMostTaskScratchBytes;
}

Needs TaskMemory::needs() const {
  if (fitsScratch()) return {};
  Needs needs{.workspaces = arrays_};
  const int64_t tasks = std::min(upperBound(elementCount(lines_)), kMostTasksInWorkspaces);
  for (WorkspaceNeeds& each : needs.workspaces) each.type.shape = {tasks, each.type.shape[0]};
  return needs;
}

void TaskMemory::launch(Lowering& lowering, int64_t operationsPerLine, const Body& body) const {
  kernel::Builder& b = lowering.b;
  std::vector<Place> places;
  if (fitsScratch()) {
    for (const WorkspaceNeeds& each : arrays_) {
      const int64_t size = each.type.shape[0].value();
      places.push_back({b.declare(each.name, kernel::Space::Register, each.type.dtype, size), 0});
    }
    const auto doLine = [&](const Coordinates& line) { body(line, places); };
    return launchAll(b, {overUnits(b, lines_, operationsPerLine, doLine)}, 1);
  }
  const Expr lines = elementCount(lines_);
  b.launch(min(lines, kMostTasksInWorkspaces));
  for (size_t i = 0; i < arrays_.size(); ++i) {
    places.push_back({lowering.reader.workspaces()[i], b.task() * arrays_[i].type.shape[0]});
  }
  b.loop("line", ceilDiv(lines - b.task(), kMostTasksInWorkspaces), [&](Expr i) {
    body(unflatten(b.bind("own", i * kMostTasksInWorkspaces + b.task(), lines), lines_), places);
  });
}

}  // namespace salicon::cpu
