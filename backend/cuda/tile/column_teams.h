#pragma once

#include <functional>
#include <optional>

#include "backend/common/matmul.h"
#include "backend/cuda/tile/team.h"

namespace salicon::cuda {

/// A few rows times a matrix of weights. Memory bounds it, so each weight is read once, straight
/// into registers, with many loads in flight. A team of threads shares out K of a few columns, for
/// which it reads the rows only once.
class ColumnTeams {
 public:
  /// The matmuls among the nodes of `part` have one shape, and the same rows.
  ColumnTeams(Lowering& lowering, Group part, int64_t mostRows, const CudaTarget& target);
  ColumnTeams(const ColumnTeams&) = delete;
  ColumnTeams& operator=(const ColumnTeams&) = delete;

  /// A block must have at least these.
  int wantedThreads() const { return wantedThreads_; }
  Expr blocks(int threads) const { return ceilDiv(elementCount(grid()), threads / team_.size); }

  /// Gives 0 where the mask is false.
  using ReadRow =
      std::function<kernel::Vector(int64_t row, Expr batch, Expr k, int lanes, Expr mask)>;
  void build(Expr block, int threads, const ReadRow& readRow);

 private:
  struct Product {
    Value node = nullptr;
    Matmul matmul;
    /// If a word holds neighbours along K, under one scale.
    std::optional<QuantizedWeights> codes;
    kernel::ArrayId accumulators = 0;
  };
  struct Weights;

  Shape grid() const { return {matmul_.batches(), ceilDiv(matmul_.n(), columns_)}; }
  void chooseTeams(const CudaTarget& target);
  void accumulate(Expr iteration, const ReadRow& readRow);
  Weights read(const Product& product, Expr first, Expr column, Expr isInside);
  Weights unpack(const Product& product, Expr first, Expr column);
  void write(int64_t row, int threads, Expr writes);

  Lowering& lowering_;
  kernel::Builder& b_;
  Group part_;
  Writer writer_;
  Matmul matmul_;
  std::vector<Product> products_;
  int64_t rows_;
  int lanes_ = 1;
  int columns_ = 1;
  Team team_;
  int wantedThreads_ = 0;
  Expr batch_;
  Expr firstColumn_;
};

}  // namespace salicon::cuda
