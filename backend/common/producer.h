#pragma once

#include <functional>
#include <span>

#include "backend/common/matmul.h"

namespace salicon {

/// The matmul that fusion would make the Producer of a group, if nothing else reads its results.
/// Null if there is none.
Value likelyProducerOf(const Matmul& matmul);

/// Null for a group of one stage.
Value producerIn(const Group& group);

/// The first stage of a group that has two: a matmul with weights, whose epilogue leads to the
/// anchor's left operand. Its results stay on the chip. See OperandNeeds::isComputed.
class Producer {
 public:
  explicit Producer(Lowering& lowering) : lowering_(&lowering), node_(producerIn(lowering.group)) {}

  /// Computes vectors of a value that lies between the matmul and the anchor's windows, as one tile
  /// of registers. Vectors that need the same elements of an operand share their loads.
  using Use = std::function<void(size_t index, const kernel::Vector&)>;
  void compute(Value value, std::span<const MaskedIndex> indices, const Use& use) const;

 private:
  /// The position among the matmul's results that a position in `value` comes from.
  Coordinates positionOf(Value value, Coordinates position) const;
  bool follows(Value value) const;

  Lowering* lowering_;
  Value node_;
};

}  // namespace salicon
