#pragma once

#include "backend/common/lowering.h"

// The kernel of a Fourier, for both targets. A task reads a few lines into fast memory, and each of
// Stockham's passes then moves them from one half of that to the other, which leaves them in order.
namespace salicon {

/// Whether the group is a Fourier whose length has only radices that the passes have.
bool suitsStockham(const Group& group);

/// How a target lays out a task.
struct StockhamTask {
  /// Each holds a line of its own.
  int lanes = 1;
  /// Runs `body` for each of the task's lines and each index below `count`, and waits for all.
  std::function<void(Expr count, const std::function<void(Expr line, Expr index)>& body)> forEach;
  /// Where a real part (0) or an imaginary one (1) is in either half of the fast memory.
  std::function<kernel::Address(Expr half, int part, Expr line, Expr position)> addressOf;
  /// A line's coordinates, outer and inner.
  std::function<MaskedIndex(Expr line)> locate;
  /// Whether both parts of all lanes are read, and written, as one vector.
  bool readsPairs = false;
  bool writesPairs = false;
};

struct ComplexVector {
  kernel::Vector real;
  kernel::Vector imaginary;
};

ComplexVector readComplex(Lowering& lowering, Value operand, const MaskedIndex& line, Expr position,
                          bool asPairs);
void writeComplex(Lowering& lowering, const MaskedIndex& line, Expr position,
                  const ComplexVector& value, bool asPairs);

void transformLines(Lowering& lowering, const StockhamTask& task);

}  // namespace salicon
