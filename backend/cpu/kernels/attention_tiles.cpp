#include "backend/cpu/kernels/attention_tiles.h"

#include <algorithm>
#include <numbers>

#include "backend/cpu/kernels/shuffles.h"

namespace salicon::cpu {

using kernel::ArrayId;
using kernel::Ref;
using kernel::Vector;

int64_t vectorsInABlock(Expr rows, int64_t floats, const CpuTarget& target) {
  constexpr int64_t kScratchBytes = 224 << 10;
  const int64_t lanes = target.vectorBytes / 4;
  const int64_t most = target.vectorRegisters / 8;
  return std::min({most, upperBound(ceilDiv(rows, lanes)),
                   kScratchBytes / ((floats + most * lanes) * target.vectorBytes)});
}

// It takes two thirds of the instructions of `exp`. It is 2^n * 2^r for a whole n,
// and its error grows with -n, where the weight counts for ever less.
Vector weightOf(const Vector& exponent) {
  constexpr int kBias = 127;
  constexpr double kLeast = -kBias * std::numbers::ln2;
  // Adding this rounds to a whole number, and leaves its biased exponent in the low bits.
  constexpr double kRounder = 0x1.8p23 + kBias;
  const Vector x = select(exponent < kLeast, kLeast, exponent);
  const Vector rounded = fma(x, std::numbers::log2e, kRounder);
  const Vector r = fma(x, std::numbers::log2e, kRounder - rounded);
  Vector power = fma(r, 0.0013264731, 0.00967151276);
  for (const double term : {0.0555073373, 0.240222421, 0.693146978, 1.0})
    power = fma(power, r, term);
  // At the least, these are the bits of 0.
  return power * bitcast(bitcast(rounded, DType::U32) * (1 << 23), DType::F32);
}

AttentionTiles::AttentionTiles(Lowering& lowering, int64_t vectors, const CpuTarget& target)
    : lowering_(lowering),
      b_(lowering.b),
      lanes_(target.vectorBytes / 4),
      vectors_(vectors),
      mostVectors_(target.vectorRegisters / 8) {}

Expr AttentionTiles::launch(Shape heads, Expr rows) {
  const Expr blocks = ceilDiv(rows, vectors_ * lanes_);
  heads.push_back(blocks);
  b_.launch(elementCount(heads));
  head_ = unflatten(b_.task(), heads);
  const Expr block = blocks - 1 - head_.back();
  head_.pop_back();
  return block * vectors_ * lanes_;
}

ArrayId AttentionTiles::declareRows(const std::string& name, int64_t rows) {
  return b_.declare(name, kernel::Space::Register, DType::F32, rows * vectors_ * lanes_);
}

Ref AttentionTiles::at(ArrayId array, Expr row, Expr vector) const {
  return b_.vectorAt(array, row * vectors_ + vector, lanes_);
}

Vector AttentionTiles::read(Value matrices, Expr row, Expr column, Expr mask) {
  return lowering_.reader.read(matrices,
                               {positionIn(matrices, inHead(head_, row, column)), mask, lanes_});
}

ArrayId AttentionTiles::declareTransposed(const std::string& name, Value matrices) {
  return declareRows(name, upperBound(ceilDiv(matrices->shape().back(), lanes_)) * lanes_);
}

void AttentionTiles::transpose(Value matrices, Expr firstRow, int64_t vectors, ArrayId transposed) {
  const Expr columns = matrices->shape().back();
  b_.loop("vector", vectors, [&](Expr v) {
    b_.loop("tile", ceilDiv(columns, lanes_), [&](Expr tile) {
      const Expr k = tile * lanes_ + kernel::lane(lanes_);
      Vectors rows;
      for (int i = 0; i < lanes_; ++i) {
        const Expr row = min(firstRow + v * lanes_ + i, rowsOf(matrices) - 1);
        rows.push_back(read(matrices, row, k, less(k, columns)));
      }
      for (int i = 0; const Vector& column : transposeSquare(rows))
        at(transposed, tile * lanes_ + i++, v) = column;
    });
  });
}

void AttentionTiles::forEachProduct(int64_t vectors,
                                    const std::function<void(Expr row, Expr vector)>& body) {
  b_.unroll("row", kRowsOfScores,
            [&](Expr row) { b_.unroll("vector", vectors, [&](Expr v) { body(row, v); }); });
}

ArrayId AttentionTiles::multiply(ArrayId transposed, Value matrices, Expr firstRow,
                                 int64_t vectors) {
  const ArrayId products = declareRows("accumulators", kRowsOfScores);
  forEachProduct(vectors, [&](Expr row, Expr v) { at(products, row, v) = 0; });
  b_.loop("k", matrices->shape().back(), [&](Expr k) {
    Vectors block(vectors);
    for (int64_t v = 0; v < vectors; ++v) block[v] = at(transposed, k, v);
    b_.unroll("row", kRowsOfScores, [&](Expr row) {
      const Vector element = read(matrices, min(firstRow + row, rowsOf(matrices) - 1), k);
      for (int64_t v = 0; v < vectors; ++v)
        at(products, row, v) = fma(element, block[v], at(products, row, v));
    });
  });
  return products;
}

AttentionTiles::Sums AttentionTiles::declareSums(Expr width) {
  const int64_t across = std::min(mostVectors_, upperBound(ceilDiv(width, lanes_)));
  const int64_t pitch = upperBound(ceilDiv(width, across * lanes_)) * across;
  return {declareRows("results", pitch * lanes_), width, across, pitch};
}

Ref AttentionTiles::at(const Sums& sums, Expr row, Expr vector) const {
  return b_.vectorAt(sums.array, row * sums.pitch + vector, lanes_);
}

void AttentionTiles::clear(const Sums& sums, Expr rows) {
  b_.loop("result", ceilDiv(rows, kRowsOfResults) * kRowsOfResults * sums.pitch,
          [&](Expr v) { at(sums, 0, v) = 0; });
}

void AttentionTiles::addWeighted(const Sums& sums, Expr rows, ArrayId weights, Value matrices,
                                 Expr firstRow, Expr count, std::optional<ArrayId> factors) {
  const int64_t across = sums.tileVectors;
  const auto addToTile = [&](Expr first, Expr firstVector) {
    const ArrayId tile =
        b_.declare("tile", kernel::Space::Register, DType::F32, kRowsOfResults * across * lanes_);
    const auto accumulator = [&](Expr row, int64_t v) {
      return b_.vectorAt(tile, row * across + v, lanes_);
    };
    b_.unroll("own", kRowsOfResults, [&](Expr row) {
      for (int64_t v = 0; v < across; ++v) {
        accumulator(row, v) = at(sums, first + row, firstVector + v);
        if (factors) accumulator(row, v) *= b_.load({*factors, first + row}, lanes_);
      }
    });
    b_.loop("row", count, [&](Expr term) {
      Vectors values;
      for (int64_t v = 0; v < across; ++v) {
        const Expr column = (firstVector + v) * lanes_ + kernel::lane(lanes_);
        values.push_back(read(matrices, firstRow + term, column, less(column, sums.width)));
      }
      b_.unroll("own", kRowsOfResults, [&](Expr row) {
        const Vector weight = b_.load({weights, term * vectors_ * lanes_ + first + row}, lanes_);
        for (int64_t v = 0; v < across; ++v)
          accumulator(row, v) = fma(weight, values[v], accumulator(row, v));
      });
    });
    b_.unroll("own", kRowsOfResults, [&](Expr row) {
      for (int64_t v = 0; v < across; ++v)
        at(sums, first + row, firstVector + v) = accumulator(row, v);
    });
  };
  b_.loop("columns", ceilDiv(sums.width, across * lanes_), [&](Expr columns) {
    b_.loop("rows", ceilDiv(rows, kRowsOfResults),
            [&](Expr tile) { addToTile(tile * kRowsOfResults, columns * across); });
  });
}

}  // namespace salicon::cpu
