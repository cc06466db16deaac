#pragma once

#include "backend/common/attention_operands.h"
#include "ir/plan/target.h"

namespace salicon::cpu {

/// The rows of a tile of scores, and of a tile of results.
inline constexpr int64_t kRowsOfScores = 6;
inline constexpr int64_t kRowsOfResults = 4;
/// The rows of scores that are held at a time.
inline constexpr int64_t kRowsInAPart = 12 * kRowsOfScores;

/// The vectors in a block of so many `rows`: as many as the registers and the scratch hold, or 0.
/// Each row takes `floats` of scratch.
int64_t vectorsInABlock(Expr rows, int64_t floats, const CpuTarget& target);

/// `exp` of what is not positive.
kernel::Vector weightOf(const kernel::Vector& exponent);

/// The matmuls of attention, forwards and backwards, in one head. A task has a *block* of one
/// matrix's rows, such as queries, and vectors run along those. So only the block is transposed,
/// the matrices that it meets are read where they are, and no lanes need to be combined.
class AttentionTiles {
 public:
  AttentionTiles(Lowering& lowering, int64_t vectors, const CpuTarget& target);

  /// Launches a task for each block of each head, and returns the task's first row. The last blocks
  /// start first, since under a causal mask the last queries take longest.
  Expr launch(Shape heads, Expr rows);
  const Coordinates& head() const { return head_; }

  /// An array with so many rows, each with an element for every row of the block.
  kernel::ArrayId declareRows(const std::string& name, int64_t rows);
  kernel::Ref at(kernel::ArrayId array, Expr row, Expr vector) const;

  /// Such an array with a row for each of the matrix's columns.
  kernel::ArrayId declareTransposed(const std::string& name, Value matrices);
  void transpose(Value matrices, Expr firstRow, int64_t vectors, kernel::ArrayId transposed);

  /// A tile of the products of the block with the matrix's rows from `firstRow` on. Rows past the
  /// end repeat the last one, which costs less than masking them.
  kernel::ArrayId multiply(kernel::ArrayId transposed, Value matrices, Expr firstRow,
                           int64_t vectors);
  void forEachProduct(int64_t vectors, const std::function<void(Expr row, Expr vector)>& body);

  /// A row of `width` for each row of the block.
  struct Sums {
    kernel::ArrayId array = 0;
    Expr width;
    /// The vectors across a tile, and from one row to the next.
    int64_t tileVectors = 0;
    int64_t pitch = 0;
  };
  Sums declareSums(Expr width);
  kernel::Ref at(const Sums& sums, Expr row, Expr vector) const;
  /// These two are for the first `rows` of the block.
  void clear(const Sums& sums, Expr rows);
  /// Adds `count` of the matrix's rows, each times its row of `weights`. The sums are first
  /// multiplied by `factors`, if there are any.
  void addWeighted(const Sums& sums, Expr rows, kernel::ArrayId weights, Value matrices,
                   Expr firstRow, Expr count, std::optional<kernel::ArrayId> factors = {});

 private:
  kernel::Vector read(Value matrices, Expr row, Expr column, Expr mask = always());

  Lowering& lowering_;
  kernel::Builder& b_;
  int lanes_;
  int64_t vectors_;
  int64_t mostVectors_;
  Coordinates head_;
};

}  // namespace salicon::cpu
