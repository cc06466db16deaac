#pragma once

#include "backend/common/lowering.h"

// The kernels of a Determinant, for both targets: Gaussian elimination with partial pivoting.
namespace salicon {

/// Whether the matrices are small enough for each lane or thread to have one in its registers.
bool eliminatesInRegisters(Value determinant);

/// Computes and writes the determinants at these positions.
void eliminateInRegisters(Lowering& lowering, const MaskedIndex& matrices);

/// The threads that eliminate one matrix in memory: `teams` take a row each, and the `members` of a
/// team share out its columns, `lanes` at a time.
struct EliminationCrew {
  int lanes = 1;
  int members = 1;
  int teams = 1;
  Expr member = 0;
  Expr team = 0;
  /// Gives each member of a team the combination of all their values.
  std::function<kernel::Vector(Opcode, const kernel::Vector&)> combine =
      [](Opcode, const kernel::Vector& value) { return value; };
  std::function<void()> wait = [] {};
};

/// Computes and writes one determinant. Row `i` of its matrix goes to `first + i * stride`, with
/// room for whole vectors.
void eliminateInMemory(Lowering& lowering, const EliminationCrew& crew, Expr matrix,
                       const kernel::Address& first, Expr stride);

}  // namespace salicon
