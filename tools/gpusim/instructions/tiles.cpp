// Every type is multiplied as fp32, which holds each product exactly, and each sum of 32 products
// of 8-bit integers too. One vector is a quarter of a row of accumulators: two rows by four
// columns.
#include "tools/gpusim/instructions/tiles.h"

#include <algorithm>

#include "tools/gpusim/instructions/float8.h"

namespace salicon::gpusim {
namespace {

constexpr size_t kQuarters = 4;

template <typename Element>
void widenEach(const Row& tile, float* out, auto widen) {
  const auto elements = readAs<std::array<Element, sizeof(Row) / sizeof(Element)>>(&tile);
  SALICON_LANE_LOOP
  for (size_t index = 0; index < elements.size(); ++index) out[index] = widen(elements[index]);
}

/// `Depth` is the product's, so a line has half as many elements.
template <size_t Depth>
void widenTile(const Row& tile, Type type, float* out) {
  if constexpr (Depth == 8) {
    widenEach<uint32_t>(tile, out, [](uint32_t x) { return std::bit_cast<float>(x & ~0x1FFFU); });
  } else if constexpr (Depth == 16) {
    if (type.kind == Type::BrainFloat) return widenEach<uint16_t>(tile, out, widenBrain);
    widenEach<uint16_t>(tile, out, widenHalf);
  } else {
    const auto convert = [](int x) { return static_cast<float>(x); };
    if (type.kind == Type::E4M3) return widenEach<uint8_t>(tile, out, widenE4M3);
    if (type.kind == Type::E5M2) return widenEach<uint8_t>(tile, out, widenE5M2);
    if (type.isSigned()) return widenEach<int8_t>(tile, out, convert);
    widenEach<uint8_t>(tile, out, convert);
  }
}

/// Calls `function` for each four steps along K of two tiles, with those steps of lines 2q and
/// 2q + 1 in vector q.
template <size_t Depth>
void forEachFourSteps(const Row* tiles, Type type, auto function) {
  constexpr size_t kLine = Depth / 2;
  for (size_t tile = 0; tile < 2; ++tile) {
    alignas(Row) float lines[kLines * kLine];
    widenTile<Depth>(tiles[tile], type, lines);
    for (size_t step = 0; step < kLine; step += 4) {
      const auto pair = [&](size_t quarter) {
        return readPair(&lines[2 * quarter * kLine + step],
                        &lines[(2 * quarter + 1) * kLine + step]);
      };
      function(tile * kLine + step, std::array{pair(0), pair(1), pair(2), pair(3)});
    }
  }
}

void addIntegers(const Floats8* sums, bool saturates, Row& accumulator) {
  const auto products = readAs<std::array<float, kLanes>>(sums);
  SALICON_LANE_LOOP
  for (uint32_t lane = 0; lane < kLanes; ++lane) {
    const uint32_t old = accumulator[lane];
    const auto addend = static_cast<uint32_t>(static_cast<int32_t>(products[lane]));
    const uint32_t sum = old + addend;
    const bool overflows = saturates && ((old ^ sum) & (addend ^ sum)) >> 31 != 0;
    accumulator[lane] = overflows ? INT32_MAX + (old >> 31) : sum;
  }
}

/// 8 rows by 8 columns.
template <size_t Depth, bool IsInteger>
void multiplyBlock(const Words8 (*a)[kQuarters], const Words8* b, Row* const* accumulators,
                   bool saturates) {
  Floats8 sums[2][kQuarters];
  SALICON_UNROLL
  for (size_t index = 0; index < 2 * kQuarters; ++index) {
    const uint32_t* old = lineOf(*accumulators[index / kQuarters], index % kQuarters * 2);
    sums[index / kQuarters][index % kQuarters] = IsInteger ? Floats8{} : readAs<Floats8>(old);
  }
  SALICON_UNROLL
  for (size_t step = 0; step < Depth; ++step) {
    SALICON_UNROLL
    for (size_t index = 0; index < 2 * kQuarters; ++index) {
      sums[index % 2][index / 2] += std::bit_cast<Floats8>(a[step][index / 2]) *
                                    std::bit_cast<Floats8>(b[2 * step + index % 2]);
    }
  }
  if constexpr (IsInteger) {
    for (size_t odd = 0; odd < 2; ++odd) addIntegers(sums[odd], saturates, *accumulators[odd]);
  } else {
    SALICON_UNROLL
    for (size_t index = 0; index < 2 * kQuarters; ++index) {
      writeAs(lineOf(*accumulators[index / kQuarters], index % kQuarters * 2),
              sums[index / kQuarters][index % kQuarters]);
    }
  }
}

template <size_t Depth, bool IsInteger>
void multiplyAll(const TileProduct* product) {
  const size_t rowBlocks = product->a.size() / 2;
  const size_t columnBlocks = product->b.size() / 2;
  const uint32_t sign = product->negates ? 1U << 31 : 0;
  Words8 a[TileProduct::kMostRows / kLines][Depth][kQuarters];
  for (size_t block = 0; block < rowBlocks; ++block) {
    const auto spreadRows = [&](size_t step, const std::array<Words8, kQuarters>& pairs) {
      SALICON_UNROLL
      for (size_t quarter = 0; quarter < kQuarters; ++quarter) {
        const Words8 x = pairs[quarter] ^ sign;
        a[block][step][quarter] = __builtin_shufflevector(x, x, 0, 0, 0, 0, 4, 4, 4, 4);
        a[block][step + 1][quarter] = __builtin_shufflevector(x, x, 1, 1, 1, 1, 5, 5, 5, 5);
        a[block][step + 2][quarter] = __builtin_shufflevector(x, x, 2, 2, 2, 2, 6, 6, 6, 6);
        a[block][step + 3][quarter] = __builtin_shufflevector(x, x, 3, 3, 3, 3, 7, 7, 7, 7);
      }
    };
    forEachFourSteps<Depth>(&product->a[2 * block], product->typeOfA, spreadRows);
  }
  for (size_t column = 0; column < columnBlocks; ++column) {
    Words8 b[2 * Depth];
    const auto spreadColumns = [&](size_t first, const std::array<Words8, kQuarters>& pairs) {
      const std::array<Words8, 4> steps = transposeHalves(pairs);
      SALICON_UNROLL
      for (size_t step = 0; step < 4; ++step) {
        const Words8 x = steps[step];
        b[2 * (first + step)] = __builtin_shufflevector(x, x, 0, 1, 2, 3, 0, 1, 2, 3);
        b[2 * (first + step) + 1] = __builtin_shufflevector(x, x, 4, 5, 6, 7, 4, 5, 6, 7);
      }
    };
    forEachFourSteps<Depth>(&product->b[2 * column], product->typeOfB, spreadColumns);
    for (size_t row = 0; row < rowBlocks; ++row) {
      multiplyBlock<Depth, IsInteger>(
          a[row], b, &product->accumulators[2 * (row * columnBlocks + column)], product->saturates);
    }
  }
}

}  // namespace

void multiplyTiles(const TileProduct& product) {
  static const std::array kOfFloatBytes{vectorised<multiplyAll<32, false>>(),
                                        vectorised<multiplyAll<16, false>>(),
                                        vectorised<multiplyAll<8, false>>()};
  static const auto kOfIntegers = vectorised<multiplyAll<32, true>>();
  const uint32_t bytes = product.typeOfA.bytes();
  (product.typeOfA.isFloat() ? kOfFloatBytes[bytes / 2] : kOfIntegers)(&product);
}

}  // namespace salicon::gpusim
