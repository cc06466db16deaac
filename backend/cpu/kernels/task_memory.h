#pragma once

#include "backend/common/lowering.h"

namespace salicon::cpu {

/// Arrays that a task needs while it works on one of a kernel's lines. Small ones are in the
/// thread's scratch. Large ones are workspaces, so that they take room for a few lines and not for
/// every thread, and only while the kernel runs.
class TaskMemory {
 public:
  struct Place {
    kernel::ArrayId array;
    Expr start;
  };
  using Body = std::function<void(const Coordinates& line, const std::vector<Place>& arrays)>;

  /// The arrays are vectors of fixed lengths.
  TaskMemory(Shape lines, std::vector<WorkspaceNeeds> arrays)
      : lines_(std::move(lines)), arrays_(std::move(arrays)) {}

  Needs needs() const;
  void launch(Lowering& lowering, int64_t operationsPerLine, const Body& body) const;

 private:
  bool fitsScratch() const;

  Shape lines_;
  std::vector<WorkspaceNeeds> arrays_;
};

}  // namespace salicon::cpu
