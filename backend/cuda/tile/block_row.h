#pragma once

#include "backend/common/lowering.h"
#include "backend/common/row.h"

namespace salicon::cuda {

/// One row of a value, along its last axis, that all of a block's threads read again for each pass.
class BlockRow : public Row {
 public:
  BlockRow(Lowering& lowering, Value rows, Expr row, int threads)
      : lowering_(&lowering), rows_(rows), row_(row), threads_(threads) {}

  void map(Elementwise function) override { maps_ = compose(maps_, std::move(function)); }
  kernel::Vector reduce(Opcode combiner, const Elementwise& term) override;

  /// Any of the row's elements, after the maps.
  kernel::Vector read(const MaskedIndex& index) const;
  /// For a value that is one of the group's results.
  void store() const;

 private:
  void forEachVector(const std::function<void(const MaskedIndex&)>& body) const;

  Lowering* lowering_;
  Value rows_;
  Expr row_;
  int threads_;
  Elementwise maps_ = std::identity{};
};

}  // namespace salicon::cuda
