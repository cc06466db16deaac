#pragma once

#include <functional>

#include "backend/common/indexing/sort_entry.h"

namespace salicon::cuda {

/// Finds the first entries of a list of any length, and leaves them sorted in shared memory. A
/// radix selection narrows down the last one that is wanted until all before it fit, and a bitonic
/// network sorts those. All of a block's threads take part.
class BlockSorter {
 public:
  struct Item {
    SortEntry entry;
    /// False past the list's end, and for an entry that is to be left out.
    kernel::Vector takesPart;
  };
  /// It is read several times, and at indices past `length` too.
  struct List {
    Expr length;
    std::function<Item(Expr index)> at;
    bool leavesSomeOut = false;
  };

  /// The most entries that shared memory holds, of either width.
  static constexpr int64_t kLargestCapacity = 2048;

  /// `capacity` is a power of two, and at least a warp.
  BlockSorter(kernel::Builder& b, int threads, DType keyType, int64_t capacity);

  /// Returns how many it sorted: at least `wanted`, or else all that take part. `wanted` is between
  /// 1 and the capacity.
  Expr sortFirst(const List& list, Expr wanted);
  const SortEntries& entries() const { return entries_; }

  /// Deals `0..count-1` to the threads.
  void forEach(Expr count, const std::function<void(Expr index)>& body);

 private:
  void forEachItem(const List& list, const std::function<void(const Item&)>& body);
  /// Leaves them in any order, and returns their number.
  Expr gatherFirst(const List& list, Expr wanted);
  /// An entry that is at or after `wanted` of the list's, and no more than the capacity of them.
  SortEntry findCutoff(const List& list, Expr wanted);
  void chooseBucket(const kernel::Vector& before, Expr wanted);
  void sort(Expr count);

  kernel::Builder& b_;
  int threads_;
  int64_t capacity_;
  SortEntries entries_;
  kernel::ArrayId tallies_;
  /// What the threads agree on: see Slot.
  kernel::ArrayId agreed_;
};

}  // namespace salicon::cuda
