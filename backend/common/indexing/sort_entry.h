#pragma once

#include <limits>
#include <optional>

#include "ir/kernel/builder.h"

// What sorting kernels move: a key that compares as an unsigned integer, with its position.
namespace salicon {

/// Positions are 32 bits wide.
inline constexpr int64_t kLongestSortedLine = std::numeric_limits<int32_t>::max();

/// U32, or U64 for elements that are wider than that.
DType sortKeyType(DType element);

/// An integer that ascends in a Sort's order. All NaNs are alike, as are the two zeros.
kernel::Vector sortKey(const kernel::Vector& element, bool descending);

/// No two entries of a line tie, so any algorithm gives the order of a stable sort.
struct SortEntry {
  /// U64s, the most significant first. A U32 key shares one with its position.
  std::vector<kernel::Vector> words;

  static SortEntry of(const kernel::Vector& key, Expr position);
  static int wordsFor(DType keyType) { return keyType == DType::U32 ? 1 : 2; }

  kernel::Vector key() const;
  /// U32.
  kernel::Vector position() const;
  kernel::Vector precedes(const SortEntry& other) const;
};

SortEntry select(const kernel::Vector& condition, const SortEntry& ifTrue,
                 const SortEntry& ifFalse);

/// Entries in an array of U64, with a plane for each of their words.
struct SortEntries {
  kernel::ArrayId array = 0;
  Expr start;
  int64_t planeSize = 0;
  int words = 1;

  /// The index may mention `lane(lanes)`.
  SortEntry load(kernel::Builder& b, Expr index, int lanes = 1, Expr mask = always()) const;
  void store(kernel::Builder& b, Expr index, const SortEntry& entry) const;
};

}  // namespace salicon
