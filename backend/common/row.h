#pragma once

#include <functional>

#include "ir/graph/graph.h"
#include "ir/kernel/builder.h"

namespace salicon {

using Elementwise = std::function<kernel::Vector(const kernel::Vector&)>;

/// A row of F32, wherever a target holds it: in a thread's scratch, in the registers of a team of
/// threads, or in the fragments of a warp. Softmax and normalization are written against this.
class Row {
 public:
  virtual ~Row() = default;

  /// Replaces each element `x` by `function(x)`. The work may be put off until the row is next
  /// read, so the function captures by value.
  virtual void map(Elementwise function) = 0;

  /// Combines `term(x)` over the row, into a value that can be broadcast to its elements.
  virtual kernel::Vector reduce(Opcode combiner, const Elementwise& term) = 0;

  kernel::Vector max() { return reduce(Opcode::Max, std::identity{}); }
  kernel::Vector sum(const Elementwise& term = std::identity{}) {
    return reduce(Opcode::Add, term);
  }
};

/// `first`, and then `second`.
Elementwise compose(Elementwise first, Elementwise second);

/// Replaces a row of `length` elements by its Softmax or Normalization, whichever `composite` is.
void applyComposite(Value composite, Row& row, Expr length);

}  // namespace salicon
