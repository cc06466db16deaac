#pragma once

#include <functional>

#include "backend/common/lane_pattern.h"
#include "backend/cpu/llvm/arithmetic.h"

// Vectors that are put together from the lanes of others, and the loads and stores that do so.
namespace salicon::cpu {

/// The lanes of scalars and vectors, in order. A scalar that was extracted is shuffled into place.
llvm::Value* joinLanes(IRBuilder& ir, llvm::ArrayRef<llvm::Value*> pieces);

/// An access by the windows of a LanePattern.
struct ShuffledAccess {
  IRBuilder& ir;
  LanePattern pattern;
  llvm::Align alignment;
  /// To the element at a distance from lane 0's.
  std::function<llvm::Value*(int64_t distance)> pointerTo;
  /// Null if every lane is accessed. With one, no two lanes may share an element.
  llvm::Value* mask = nullptr;

  /// Whether the lanes have an element each, and whether those fill the windows.
  bool isOneToOne() const;
  bool isDense() const;

  /// Without a mask, it may also read what lies between the lanes' elements.
  llvm::Value* load(llvm::Type* element) const;
  void store(llvm::Value* value) const;
};

}  // namespace salicon::cpu
