#pragma once

#include "backend/common/indexing/sort_entry.h"
#include "backend/cpu/kernels/task_memory.h"
#include "ir/plan/target.h"

namespace salicon::cpu {

/// A list of entries that one task gathers and sorts. It starts empty.
class LineSorter {
 public:
  /// The array that it needs, to hold `capacity` entries.
  static WorkspaceNeeds memoryFor(DType keyType, int64_t capacity);

  LineSorter(kernel::Builder& b, const CpuTarget& target, DType keyType, int64_t capacity,
             const TaskMemory::Place& memory);

  /// Adds the lanes that are `taken`, whose positions run from `first` on. Those must be higher
  /// than any so far.
  void append(const kernel::Vector& keys, Expr first, const kernel::Vector& taken);
  void sort();
  /// Keeps the first `count`, which it must have.
  void truncate(Expr count) { count_ = b_.index(count, 1); }

  Expr count() const { return b_.bind("count", count_, capacity_ + 1); }
  /// Valid until the next `sort`. A whole vector may be loaded from any entry on.
  SortEntries entries() const { return half(b_.bind("half", half_, 2)); }

 private:
  SortEntries half(Expr which) const;
  /// Has `move` fill the other half, which becomes the list.
  void flip(const std::function<void(const SortEntries& from, const SortEntries& to)>& move);
  void sortByRanks(Expr count);
  void sortByDigits(Expr count);

  kernel::Builder& b_;
  DType keyType_;
  int64_t capacity_;
  int lanes_;
  TaskMemory::Place memory_;
  kernel::Ref count_;
  kernel::Ref half_;
};

}  // namespace salicon::cpu
