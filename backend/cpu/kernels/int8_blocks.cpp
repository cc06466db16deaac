#include "backend/cpu/kernels/int8_blocks.h"

namespace salicon::cpu {

using kernel::Vector;

std::vector<WorkspaceNeeds> Int8Blocks::workspaces(const Matmul& matmul, Expr rows,
                                                   int64_t blockSize) {
  return {{"int8 activations", {DType::I8, {rows * matmul.k()}}},
          {"scales of blocks", {DType::F32, {rows * floorDiv(matmul.k(), blockSize) * 2}}}};
}

Int8Blocks::Int8Blocks(Lowering& lowering, const Matmul& matmul, int blockSize, int planes,
                       std::optional<int64_t> commonZero)
    : lowering_(lowering),
      b_(lowering.b),
      matmul_(matmul),
      blockSize_(blockSize),
      planes_(planes),
      commonZero_(commonZero),
      codes_(lowering.reader.workspaces().at(0)),
      parameters_(lowering.reader.workspaces().at(1)) {}

void Int8Blocks::roundRow(Expr row) const {
  constexpr double kLargestCode = 127;
  const Expr lane = kernel::lane(blockSize_);
  const int64_t run = int64_t{4} * planes_;
  const Expr place =
      floorDiv(lane, run) * run + mod(lane, planes_) * 4 + floorDiv(mod(lane, run), planes_);
  b_.loop("block", blocks(), [&](Expr block) {
    MaskedIndex index = matmul_.ofLhs(0, row, block * blockSize_ + lane, blockSize_);
    index.mask = always();
    const Vector terms = lowering_.reader.read(matmul_.lhs(), index);
    // Magnitudes are ordered as their bits are, with NaN last, which then spoils the scale.
    const Vector largest =
        bitcast(reduceLanes(Opcode::Max, bitcast(abs(terms), DType::I32)), DType::F32);
    const Vector steps = kernel::compute(Opcode::Round, {terms * (kLargestCode / largest)});
    const Vector rounded = cast(steps, DType::I8);
    b_.store({codes_, row * matmul_.k() + block * blockSize_ + place}, rounded);

    const Vector step = largest * (1 / kLargestCode);
    const Vector total = reduceLanes(Opcode::Add, cast(rounded, DType::I32));
    b_.store(parameter(row, block, 0), step);
    b_.store(parameter(row, block, 1),
             commonZero_ ? bitcast(total * static_cast<double>(-*commonZero_), DType::F32)
                         : cast(0.0 - total, DType::F32) * step);
  });
}

Vector Int8Blocks::codes(Expr row, Expr block, Expr first) const {
  return b_.load(kernel::Builder::run(codes_, row * matmul_.k() + block * blockSize_ + first, 4),
                 4);
}

Vector Int8Blocks::scale(Expr row, Expr block, int lanes) const {
  return b_.load(parameter(row, block, 0), lanes);
}

Vector Int8Blocks::offset(Expr row, Expr block, int lanes) const {
  const Vector stored = b_.load(parameter(row, block, 1), lanes);
  return commonZero_ ? bitcast(stored, DType::I32) : stored;
}

kernel::Address Int8Blocks::parameter(Expr row, Expr block, int which) const {
  return {parameters_, (row * blocks() + block) * 2 + which};
}

}  // namespace salicon::cpu
