// Matmuls with quantised weights, whose left operand may be rounded to int8 in blocks.
//
// A first launch rounds it. In the second, a tile sums each block of K by dot products of bytes,
// and adds that to its F32 accumulators under the block's two scales. A vector of weights is four
// bytes of each of its columns, so a mask and a shift unpack it, and no lanes are ever added up.
#include "backend/cpu/kernels/cycles.h"
#include "backend/cpu/kernels/int8_blocks.h"
#include "backend/cpu/kernels/panels.h"
#include "backend/cpu/kernels/templates.h"
#include "ir/graph/quantized_weights.h"

namespace salicon::cpu {
namespace {

using kernel::Vector;

/// The bytes of a column that one dot product takes.
constexpr int kBytesOfADot = 4;

class BlockDots {
 public:
  BlockDots(Lowering& lowering, const Config& config, const CpuTarget& target)
      : lowering_(lowering),
        b_(lowering.b),
        matmul_(lowering.group.anchor),
        weights_(QuantizedWeights::of(matmul_.rhs()).value()),
        tile_(tileIn(config, "register_tile")),
        rowsOfATask_(tileIn(config, "block_tile").m),
        lanes_(target.vectorBytes / kBytesOfADot),
        vectors_(tile_.n / lanes_),
        planes_(8 / weights_.bits()),
        dotsBytes_(target.dotsBytes),
        lhs_(lowering, matmul_, static_cast<int>(tile_.k), planes_, weights_.commonZero()) {}

  void build() {
    constexpr int64_t kTermsToRound = 8192;
    const int64_t rowsToRound = tilesIn(kTermsToRound, matmul_.k().value());
    const Expr multiplies = selectionOf(lowering_.group.anchor).candidate().needs.launchIndex();
    const Expr panels = ceilDiv(matmul_.n(), tile_.n);
    b_.launch(select(less(0, multiplies), ceilDiv(matmul_.m(), rowsOfATask_) * panels,
                     ceilDiv(matmul_.m(), rowsToRound)));
    b_.when(less(multiplies, 1), [&] {
      const Expr first = b_.task() * rowsToRound;
      b_.loop("row", min(rowsToRound, matmul_.m() - first),
              [&](Expr row) { lhs_.roundRow(b_.bind("rounded", first + row, matmul_.m())); });
    });
    b_.when(less(0, multiplies), [&] {
      firstColumn_ = mod(b_.task(), panels) * tile_.n;
      const Expr first = floorDiv(b_.task(), panels) * rowsOfATask_;
      b_.loop("tile", ceilDiv(min(rowsOfATask_, matmul_.m() - first), tile_.m), [&](Expr tile) {
        computeRows(b_.bind("first_row", first + tile * tile_.m, matmul_.m()));
      });
    });
  }

 private:
  /// The last rows take the lowest of a few tiles that covers them.
  void computeRows(Expr firstRow) {
    const Expr left = matmul_.m() - firstRow;
    for (int64_t lower = 0, height = 1; lower < tile_.m; lower = height, height *= 2) {
      height = std::min(height, tile_.m);
      const Expr fits = height == tile_.m ? always() : lessEqual(left, height);
      b_.when(both(less(lower, left), fits), [&] { computeTile(firstRow, height); });
    }
  }

  Expr columnsOf(int64_t vector) const {
    return firstColumn_ + vector * lanes_ + kernel::lane(lanes_);
  }

  Expr columnToRead(int64_t offset) const {
    return columnInPanels(matmul_, firstColumn_, tile_.n, offset);
  }

  void computeTile(Expr firstRow, int64_t height) {
    const kernel::ArrayId accumulators =
        b_.declare("accumulators", kernel::Space::Register, DType::F32, height * tile_.n);
    const auto accumulator = [&](int64_t i) { return b_.vectorAt(accumulators, i, lanes_); };
    for (int64_t i = 0; i < height * vectors_; ++i) accumulator(i) = 0;

    b_.loop("block", lhs_.blocks(), [&](Expr block) {
      // The only tile of its columns is the first to read their weights.
      if (height < tile_.m || upperBound(matmul_.m()) <= tile_.m) prefetch(block);
      const std::vector<Vector> sums = sumBlock(firstRow, height, block);
      for (int64_t v = 0; v < vectors_; ++v) {
        const Expr columns = columnToRead(v * lanes_) + kernel::lane(lanes_);
        const MaskedIndex index = matmul_.ofRhs(0, block * tile_.k, columns, lanes_);
        const Vector scale = lowering_.reader.read(weights_.scale, index);
        const Vector zero = lowering_.reader.read(weights_.zero, index);
        for (int64_t row = 0; row < height; ++row) {
          const int64_t i = row * vectors_ + v;
          Vector product = cast(sums[i], DType::F32) * lhs_.scale(firstRow + row, block, lanes_);
          if (!weights_.commonZero())
            product = fma(zero, lhs_.offset(firstRow + row, block, lanes_), product);
          accumulator(i) = fma(product, scale, accumulator(i));
        }
      }
    });

    const kernel::ArrayId results =
        b_.declare("results", kernel::Space::Register, DType::F32, height * tile_.n);
    for (int64_t i = 0; i < height * vectors_; ++i)
      b_.vectorAt(results, i, lanes_) = accumulator(i);
    b_.loop("row", min(height, matmul_.m() - firstRow), [&](Expr row) {
      for (int64_t v = 0; v < vectors_; ++v) {
        MaskedIndex index = matmul_.ofResult(0, firstRow + row, columnsOf(v), lanes_);
        index.mask = less(columnsOf(v), matmul_.n());
        lowering_.writer.write(index, b_.vectorAt(results, row * vectors_ + v, lanes_));
      }
    });
  }

  /// The I32 sums of a block, by rows and then by vectors.
  std::vector<Vector> sumBlock(Expr firstRow, int64_t height, Expr block) {
    std::vector<Vector> sums(height * vectors_, b_.literal(Scalar::of(DType::I32, 0), lanes_));
    for (int64_t i = 0; weights_.commonZero() && i < std::ssize(sums); ++i) {
      sums[i] = lhs_.offset(firstRow + i / vectors_, block, lanes_);
    }
    if (dotsBytes_) return addProducts(std::move(sums), firstRow, block, 0, weights_.bits());

    // The pairs of a whole block sum within I16 if its codes have 4 bits, so wider ones go in
    // halves.
    const int bits = std::min(weights_.bits(), 4);
    for (int shift = 0; shift < weights_.bits(); shift += bits) {
      std::vector<Vector> pairs(sums.size(), b_.literal(Scalar::of(DType::I16, 0), 2 * lanes_));
      pairs = addProducts(std::move(pairs), firstRow, block, shift, bits);
      const Vector placeValue = b_.literal(Scalar::of(DType::I16, 1 << shift), 2);
      for (size_t i = 0; i < sums.size(); ++i) sums[i] = dotProduct(placeValue, pairs[i], sums[i]);
    }
    return sums;
  }

  /// Multiplies by so many bits of each code, from `shift` on.
  std::vector<Vector> addProducts(std::vector<Vector> sums, Expr firstRow, Expr block, int shift,
                                  int bits) {
    std::vector<kernel::Ref> running;
    running.reserve(sums.size());
    for (const Vector& sum : sums) running.push_back(b_.variable("sums", sum));
    const int64_t height = std::ssize(sums) / vectors_;
    const int64_t codesInAWord = int64_t{kBytesOfADot} * planes_;
    const auto addWord = [&](Expr word) {
      for (int plane = 0; plane < planes_; ++plane) {
        const std::vector<Vector> codes =
            codesOf(block * tile_.k + word * codesInAWord, plane * weights_.bits() + shift, bits);
        for (int64_t row = 0; row < height; ++row) {
          const Vector terms =
              lhs_.codes(firstRow + row, block, (word * planes_ + plane) * kBytesOfADot);
          for (int64_t v = 0; v < vectors_; ++v) {
            running[row * vectors_ + v] = dotProduct(terms, codes[v], running[row * vectors_ + v]);
          }
        }
      }
    };
    // Given a whole block of several rows at once, LLVM orders it so that the operands spill.
    b_.loop("word", tile_.k / codesInAWord, addWord,
            height == 1 ? kernel::LoopKind::Unrolled : kernel::LoopKind::Serial);
    std::ranges::transform(running, sums.begin(), &kernel::Ref::load);
    return sums;
  }

  /// One field of each of the four bytes that each column has from `k` on.
  std::vector<Vector> codesOf(Expr k, int shift, int bits) const {
    const double mask = 0x01010101U * ((1U << bits) - 1);
    const int bytes = lanes_ * kBytesOfADot;
    std::vector<Vector> codes(vectors_);
    for (int64_t v = 0; v < vectors_; ++v) {
      const kernel::Address start = codesAt(k, v * lanes_);
      const Vector words = reinterpret(
          b_.load(kernel::Builder::run(start.array, start.offset, bytes), bytes), DType::U32);
      codes[v] = reinterpret((words >> shift) & mask, DType::U8);
    }
    return codes;
  }

  /// The bytes that hold the codes of one of the tile's columns from `k` on.
  kernel::Address codesAt(Expr k, int64_t column) const {
    return matmul_.addressOfCodes(lowering_.reader, weights_, k, columnToRead(column));
  }

  /// Memory bounds a few rows, and the processor's own prefetcher stops at the end of each page.
  void prefetch(Expr block) {
    constexpr int64_t kBytesAhead = 2048;
    const int64_t width = matmul_.rhsNeeds().panel.value().n;
    const int64_t blockBytes = width * tile_.k / planes_;
    const int64_t blocksAhead = tilesIn(kBytesAhead, blockBytes);
    const auto fetch = [&](const kernel::Address& address, int64_t elements) {
      prefetchRun(b_, {address.array, address.offset + blocksAhead * elements}, elements);
    };
    for (int64_t column = 0; column < tile_.n; column += width) {
      fetch(codesAt(block * tile_.k, column), blockBytes);
      const MaskedIndex index = matmul_.ofRhs(0, block * tile_.k, columnToRead(column), 1);
      for (Value parameter : {weights_.scale, weights_.zero}) {
        while (parameter->as<Map>()) parameter = parameter->operands[0];
        if (const auto address = lowering_.reader.locate(parameter, index)) fetch(*address, width);
      }
    }
  }

  Lowering& lowering_;
  kernel::Builder& b_;
  Matmul matmul_;
  QuantizedWeights weights_;
  /// Its K is a block.
  Tile tile_;
  int64_t rowsOfATask_;
  int lanes_;
  int64_t vectors_;
  /// The codes in a byte.
  int planes_;
  bool dotsBytes_;
  Int8Blocks lhs_;
  Expr firstColumn_;
};

/// The longest block of K, of those that it takes, whose weights have one scale and one zero point.
std::optional<int64_t> blockSizeOf(const Matmul& matmul, const QuantizedWeights& weights) {
  for (const int64_t size : {32, 16}) {
    if (matmul.sharesParameters(weights, size)) return size;
  }
  return std::nullopt;
}

KernelCandidates blockDotsCandidates(const KernelRequest& request, const CpuTarget& target) {
  constexpr int64_t kMostRowsOfATask = 96;
  const std::optional<Matmul> matmul = Matmul::of(request.group);
  if (!matmul) return {};
  const Attributes& attributes = request.group.anchor->attributes;
  if (!attributes.allowsInt8 || attributes.keepsFp32 || matmul->accumulator() != DType::F32 ||
      !matmul->fitsTiles() || !matmul->hasComputedWeights() || !matmul->parts().batch.empty() ||
      matmul->parts().k.size() != 1) {
    return {};
  }
  const std::optional<QuantizedWeights> weights = QuantizedWeights::of(matmul->rhs());
  // Codes that are not kept from folding would be packed as floats.
  if (!weights || weights->codes->foldable) return {};
  const std::optional<int64_t> blockSize = blockSizeOf(*matmul, *weights);
  if (!blockSize) return {};

  const int64_t lanes = target.vectorBytes / kBytesOfADot;
  const int64_t m = upperBound(matmul->m());
  // Each result has a vector of sums, and one of accumulators that may have to wait in memory.
  const int64_t height = std::clamp<int64_t>(m, 1, target.vectorRegisters > 16 ? 6 : 5);
  const int64_t vectors = 2;
  const Tile registers{height, vectors * lanes, *blockSize};
  const Panel panel{target.fleet.empty() ? registers.n : kColumnsOfFleet,
                    kBytesOfADot * 8 / weights->bits()};
  if (matmul->sharedPanel().value_or(panel) != panel) return {};
  const Tile block{evenShare(tilesIn(m, height), kMostRowsOfATask / height) * height, registers.n,
                   upperBound(matmul->k())};
  const double dots = real(tilesIn(m, height) * tilesIn(upperBound(matmul->n()), registers.n)) *
                      real(block.k) / kBytesOfADot;
  return {{.config = {{settingOf("block_tile", block), settingOf("register_tile", registers)}},
           .needs = {.operands = {{.innermost = matmul->axisOf(0, matmul->parts().k[0])},
                                  {.panel = panel, .isComputed = true}},
                     .workspaces = Int8Blocks::workspaces(
                         *matmul, ceilDiv(matmul->m(), height) * height, *blockSize),
                     .launches = 2},
           .estimatedSeconds = dots * cyclesPerStep(height, vectors) / kCyclesPerSecond}};
}

void lowerBlockDots(Lowering& lowering, const Config& config, const CpuTarget& target) {
  BlockDots(lowering, config, target).build();
}

}  // namespace

const Template kBlockDots{"block_dots", blockDotsCandidates, lowerBlockDots};

}  // namespace salicon::cpu
