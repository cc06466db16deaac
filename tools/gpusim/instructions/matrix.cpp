// ldmatrix, stmatrix and mma. Each of their registers is a tile, as tiles.h describes.
#include <algorithm>
#include <array>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "tools/gpusim/execute/resolve.h"
#include "tools/gpusim/instructions/floating.h"
#include "tools/gpusim/instructions/instructions.h"
#include "tools/gpusim/instructions/tiles.h"

namespace salicon::gpusim {
namespace {

void requireWholeWarp(const Warp& warp, const Instruction& instruction) {
  if (warp.active == kAllLanes) return;
  warp.fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, instruction, std::countr_zero(warp.active),
             "a matrix instruction needs all 32 lanes of its warp");
}

template <bool Transposes>
void loadMatrix(Warp& warp, const Instruction& instruction) {
  requireWholeWarp(warp, instruction);
  Access access = accessOf(warp, instruction, Access::Read, sizeof(Halves8));
  access.lanes = kAllLanes >> (kLanes - kLines * instruction.outputCount);
  HostPointers pointers;
  resolve(warp, access, pointers);
  for (size_t tile = 0; tile < instruction.outputCount; ++tile) {
    Lines lines;
    SALICON_UNROLL
    for (size_t line = 0; line < kLines; ++line)
      lines[line] = readAs<Halves8>(pointers[tile * kLines + line]);
    if (Transposes) lines = transpose(lines);
    Row& row = warp.output(instruction, tile);
    SALICON_UNROLL
    for (size_t line = 0; line < kLines; ++line) writeAs(lineOf(row, line), lines[line]);
  }
}

/// The tiles follow the two inputs of the address.
template <bool Transposes>
void storeMatrix(Warp& warp, const Instruction& instruction) {
  requireWholeWarp(warp, instruction);
  const size_t tiles = instruction.inputCount - 2;
  Access access = accessOf(warp, instruction, Access::Write, sizeof(Halves8));
  access.lanes = kAllLanes >> (kLanes - kLines * tiles);
  HostPointers pointers;
  resolve(warp, access, pointers);
  for (size_t tile = 0; tile < tiles; ++tile) {
    auto lines = readAs<Lines>(&warp.input(instruction, 2 + tile));
    if (Transposes) lines = transpose(lines);
    for (size_t line = 0; line < kLines; ++line)
      writeAs(pointers[tile * kLines + line], lines[line]);
  }
}

/// An accumulator's even columns are in one register and its odd ones in the next. Multiplying in
/// the same order makes a row of the result two runs of four lanes.
constexpr size_t kColumnOrder[] = {0, 2, 4, 6, 1, 3, 5, 7};

/// A 16-bit operand format. A tile spans `kDepth` steps of the sum. `Widen` does not return its
/// result: a function built for AVX would do that in a register that its caller may not know of.
template <void (*Widen)(Halves8, Floats8&)>
struct Format16 {
  static constexpr size_t kDepth = 8;

  static void unpackA(const Row& tile, Floats8* out) {
    SALICON_UNROLL
    for (size_t line = 0; line < kLines; ++line)
      Widen(readAs<Halves8>(lineOf(tile, line)), out[line]);
  }

  static void unpackB(const Row& tile, Floats8* out) {
    Lines lines;
    SALICON_UNROLL
    for (size_t line = 0; line < kLines; ++line)
      lines[line] = readAs<Halves8>(lineOf(tile, kColumnOrder[line]));
    lines = transpose(lines);
    SALICON_UNROLL
    for (size_t step = 0; step < kDepth; ++step) Widen(lines[step], out[step]);
  }
};

struct TensorFloatFormat {
  static constexpr size_t kDepth = 4;

  static float truncate(uint32_t bits) { return std::bit_cast<float>(bits & ~0x1FFFU); }

  static void unpackA(const Row& tile, Floats8* out) {
    for (size_t line = 0; line < kLines; ++line) {
      for (size_t step = 0; step < kDepth; ++step)
        out[line][step] = truncate(lineOf(tile, line)[step]);
    }
  }

  static void unpackB(const Row& tile, Floats8* out) {
    for (size_t line = 0; line < kLines; ++line) {
      for (size_t step = 0; step < kDepth; ++step)
        out[step][line] = truncate(lineOf(tile, kColumnOrder[line])[step]);
    }
  }
};

void widenHalves(Halves8 halves, Floats8& floats) {
  for (size_t index = 0; index < 8; ++index) floats[index] = widenHalf(halves[index]);
}

void widenBrains(Halves8 brains, Floats8& floats) {
  floats = std::bit_cast<Floats8>(__builtin_convertvector(brains, Words8) << 16);
}

/// Counts an `mma` whose K is `tiles` lines long. Says whether its result is wanted.
bool issueMultiply(Warp& warp, const Instruction& instruction, size_t rows, size_t tiles,
                   uint32_t operandBytes) {
  requireWholeWarp(warp, instruction);
  const uint64_t depth = tiles * sizeof(Halves8) / operandBytes;
  warp.block->countTensorCoreFlops(2 * rows * kLines * depth, operandBytes);
  return !warp.block->launch.skipsData();
}

/// Inputs: 2 * Tiles of A (upper rows, then lower, for each span of depth), Tiles of B, and 4 of C.
template <typename Format, size_t Tiles>
void multiply(Warp& warp, const Instruction& instruction) {
  if (!issueMultiply(warp, instruction, 2 * kLines, Tiles, sizeof(Halves8) / Format::kDepth))
    return;
  constexpr size_t kDepth = Tiles * Format::kDepth;
  Floats8 a[2 * Tiles][kLines];
  Floats8 b[kDepth];
  for (size_t tile = 0; tile < 2 * Tiles; ++tile)
    Format::unpackA(warp.input(instruction, tile), a[tile]);
  for (size_t tile = 0; tile < Tiles; ++tile) {
    Format::unpackB(warp.input(instruction, 2 * Tiles + tile), b + tile * Format::kDepth);
  }

  Floats8 d[2][kLines];
  for (size_t half = 0; half < 2; ++half) {
    const Row& even = warp.input(instruction, 3 * Tiles + 2 * half);
    const Row& odd = warp.input(instruction, 3 * Tiles + 2 * half + 1);
    Floats8 sums[kLines];
    SALICON_UNROLL
    for (size_t row = 0; row < kLines; ++row) {
      sums[row] = std::bit_cast<Floats8>(readPair(lineOf(even, row), lineOf(odd, row)));
    }
    for (size_t tile = 0; tile < Tiles; ++tile) {
      const auto* factors = reinterpret_cast<const float*>(a[2 * tile + half]);
      for (size_t step = 0; step < Format::kDepth; ++step) {
        SALICON_UNROLL
        for (size_t row = 0; row < kLines; ++row) {
          sums[row] += factors[8 * row + step] * b[tile * Format::kDepth + step];
        }
      }
    }
    SALICON_UNROLL
    for (size_t row = 0; row < kLines; ++row) d[half][row] = sums[row];
  }

  for (size_t half = 0; half < 2; ++half) {
    Row& even = warp.output(instruction, 2 * half);
    Row& odd = warp.output(instruction, 2 * half + 1);
    SALICON_UNROLL
    for (size_t row = 0; row < kLines; ++row) {
      writePair(lineOf(even, row), lineOf(odd, row), std::bit_cast<Words8>(d[half][row]));
    }
  }
}

#ifdef __x86_64__
[[gnu::target("f16c")]] inline void widenWithF16c(Halves8 halves, Floats8& floats) {
  floats = _mm256_cvtph_ps(reinterpret_cast<__m128i>(halves));
}

using NativeHalfFormat = Format16<widenWithF16c>;

/// The fp16 product with AVX-512, where one vector is half a row of registers: four rows of the
/// result. The sums stay in that layout, and each step spreads A and B to match it.
template <size_t Tiles>
[[gnu::target(SALICON_AVX512), gnu::flatten]] void multiplyHalvesWithAvx512(
    Warp& warp, const Instruction& instruction) {
  using Floats16 = float __attribute__((vector_size(64)));
  constexpr __mmask16 kAll = 0xFFFF;
  constexpr size_t kQuarters = 4;
  if (!issueMultiply(warp, instruction, 2 * kLines, Tiles, 2)) return;
  Floats8 b[Tiles][kLines];
  for (size_t tile = 0; tile < Tiles; ++tile) {
    NativeHalfFormat::unpackB(warp.input(instruction, 2 * Tiles + tile), b[tile]);
  }
  Floats16 sums[kQuarters][2];
  SALICON_UNROLL
  for (size_t index = 0; index < 2 * kQuarters; ++index) {
    const size_t quarter = index / 2;
    sums[quarter][index % 2] = _mm512_load_ps(
        lineOf(warp.input(instruction, 3 * Tiles + quarter / 2 * 2 + index % 2), quarter % 2 * 4));
  }

  for (size_t tile = 0; tile < Tiles; ++tile) {
    Floats16 a[kQuarters][2];
    SALICON_UNROLL
    for (size_t index = 0; index < 2 * kQuarters; ++index) {
      const uint32_t* twoLines =
          lineOf(warp.input(instruction, 2 * tile + index / 4), index % 4 * 2);
      a[index / 2][index % 2] = _mm512_maskz_cvtph_ps(
          kAll, _mm256_load_si256(reinterpret_cast<const __m256i*>(twoLines)));
    }
    __m512i picks = _mm512_setr_epi32(0, 0, 0, 0, 8, 8, 8, 8, 16, 16, 16, 16, 24, 24, 24, 24);
    for (const Floats8& step : b[tile]) {
      const auto* columns = reinterpret_cast<const float*>(&step);
      const Floats16 even = _mm512_maskz_broadcast_f32x4(kAll, _mm_load_ps(columns));
      const Floats16 odd = _mm512_maskz_broadcast_f32x4(kAll, _mm_load_ps(columns + 4));
      SALICON_UNROLL
      for (size_t quarter = 0; quarter < kQuarters; ++quarter) {
        const Floats16 rows = _mm512_permutex2var_ps(a[quarter][0], picks, a[quarter][1]);
        sums[quarter][0] += rows * even;
        sums[quarter][1] += rows * odd;
      }
      picks = _mm512_add_epi32(picks, _mm512_set1_epi32(1));
    }
  }

  SALICON_UNROLL
  for (size_t index = 0; index < 2 * kQuarters; ++index) {
    const size_t quarter = index / 2;
    _mm512_store_ps(lineOf(warp.output(instruction, quarter / 2 * 2 + index % 2), quarter % 2 * 4),
                    sums[quarter][index % 2]);
  }
}
#endif

template <size_t Tiles>
Handler multiplierFor(Type type) {
  if (type.kind == Type::TensorFloat) return vectorised<multiply<TensorFloatFormat, Tiles>>();
  if (type.kind == Type::BrainFloat) return vectorised<multiply<Format16<widenBrains>, Tiles>>();
#ifdef __x86_64__
  if (hostVectors() == HostVectors::Avx512) return multiplyHalvesWithAvx512<Tiles>;
  if (hostVectors() == HostVectors::Avx2) return withAvx2<multiply<NativeHalfFormat, Tiles>>;
#endif
  return multiply<Format16<widenHalves>, Tiles>;
}

/// The 8-bit product. Inputs: `Halves * Tiles` of A, `Tiles` of B, and `2 * Halves` of C. The bits
/// of `mode` say whether A is signed, whether B is, and whether the sums saturate.
template <size_t Halves, size_t Tiles>
void multiplyBytes(Warp& warp, const Instruction& instruction) {
  if (!issueMultiply(warp, instruction, Halves * kLines, Tiles, 1)) return;
  constexpr size_t kLineBytes = sizeof(Halves8);
  constexpr size_t kDepth = Tiles * kLineBytes;
  const auto unpack = [&](size_t slot, size_t tile, bool isSigned, int16_t(*lines)[kDepth]) {
    const auto* bytes = reinterpret_cast<const uint8_t*>(warp.input(instruction, slot).data());
    const int sign = isSigned ? 0x80 : 0;
    for (size_t line = 0; line < kLines; ++line) {
      for (size_t step = 0; step < kLineBytes; ++step) {
        lines[line][tile * kLineBytes + step] = (bytes[line * kLineBytes + step] ^ sign) - sign;
      }
    }
  };
  int16_t a[Halves * kLines][kDepth];
  int16_t b[kLines][kDepth];
  for (size_t tile = 0; tile < Tiles; ++tile) {
    for (size_t half = 0; half < Halves; ++half) {
      unpack(tile * Halves + half, tile, (instruction.mode & 1) != 0, a + half * kLines);
    }
    unpack(Halves * Tiles + tile, tile, (instruction.mode & 2) != 0, b);
  }

  const bool saturates = (instruction.mode & 4) != 0;
  std::array<Row, 2 * Halves> sums;
  for (size_t slot = 0; slot < sums.size(); ++slot) {
    const Row& addends = warp.input(instruction, (Halves + 1) * Tiles + slot);
    for (uint32_t lane = 0; lane < kLanes; ++lane) {
      const int16_t* row = a[slot / 2 * kLines + lane / 4];
      const int16_t* column = b[lane % 4 * 2 + slot % 2];
      int32_t products = 0;
      for (size_t step = 0; step < kDepth; ++step) products += row[step] * column[step];
      const int64_t sum = int64_t{products} + static_cast<int32_t>(addends[lane]);
      sums[slot][lane] = saturates ? std::clamp<int64_t>(sum, INT32_MIN, INT32_MAX) : sum;
    }
  }
  for (size_t slot = 0; slot < sums.size(); ++slot) warp.output(instruction, slot) = sums[slot];
}

/// m16n8k32 for fp8. Inputs: 4 of A, 2 of B and 4 of C. `type` is A's, and `mode` the kind of B's.
void multiplyFloat8(Warp& warp, const Instruction& instruction) {
  if (!issueMultiply(warp, instruction, 2 * kLines, 2, 1)) return;
  const auto input = [&](size_t slot) { return warp.input(instruction, slot); };
  const std::array a{input(0), input(2), input(1), input(3)};
  const std::array b{input(4), input(5)};
  std::array sums{input(6), input(7), input(8), input(9)};
  const std::array accumulators{&sums[0], &sums[1], &sums[2], &sums[3]};
  const Type typeOfB{static_cast<Type::Kind>(instruction.mode), 8};
  multiplyTiles({instruction.type, typeOfB, a, b, accumulators});
  for (size_t slot = 0; slot < sums.size(); ++slot) warp.output(instruction, slot) = sums[slot];
}

std::span<const ptx::Operand> fragment(const Operation& operation, size_t index, size_t registers) {
  if (operation.elements(index).size() != registers) refuse("a fragment has the wrong length");
  return operation.elements(index);
}

void appendFragment(Operation& operation, size_t index, size_t registers, RowList& inputs) {
  for (const ptx::Operand& source : fragment(operation, index, registers)) {
    inputs.append(operation.read(source, kU32));
  }
}

RowList destinationFragment(Operation& operation, size_t registers) {
  RowList outputs;
  for (const ptx::Operand& target : fragment(operation, 0, registers)) {
    outputs.append(operation.destination(target, kU32).lowHalf());
  }
  return outputs;
}

void decodeLoadMatrix(Operation& operation) {
  operation.require("m8n8");
  operation.require("b16");
  const RowList outputs =
      destinationFragment(operation, size_t{1} << operation.requireOneOf({"x1", "x2", "x4"}));
  const Handler handler =
      operation.take("trans") ? vectorised<loadMatrix<true>>() : vectorised<loadMatrix<false>>();
  emitAccess(operation.builder(), handler, operation.address(1, operation.takeSpace()), outputs,
             {});
  makeLastWarpWide(operation);
}

void decodeStoreMatrix(Operation& operation) {
  operation.require("m8n8");
  operation.require("b16");
  RowList inputs;
  appendFragment(operation, 1, size_t{1} << operation.requireOneOf({"x1", "x2", "x4"}), inputs);
  const Handler handler = operation.take("trans") ? storeMatrix<true> : storeMatrix<false>;
  emitAccess(operation.builder(), handler, operation.address(0, operation.takeSpace()), {}, inputs);
  makeLastWarpWide(operation);
}

void decodeFloat8Multiply(Operation& operation) {
  operation.require("f32");
  operation.require("f32");
  const Type a = operation.takeType();
  const Type b = operation.takeType();
  if (!a.isFloat8() || !b.isFloat8()) refuse("this form is not implemented");
  RowList inputs;
  appendFragment(operation, 1, 4, inputs);
  appendFragment(operation, 2, 2, inputs);
  appendFragment(operation, 3, 4, inputs);
  Instruction& instruction =
      operation.builder().emit(multiplyFloat8, destinationFragment(operation, 4), inputs);
  instruction.type = a;
  instruction.mode = b.kind;
  makeLastWarpWide(operation);
}

void decodeIntegerMultiply(Operation& operation) {
  struct Form {
    size_t halves;
    size_t tiles;
    Handler handler;
  };
  const Form forms[] = {{1, 1, vectorised<multiplyBytes<1, 1>>()},
                        {2, 1, vectorised<multiplyBytes<2, 1>>()},
                        {2, 2, vectorised<multiplyBytes<2, 2>>()}};
  const auto [halves, tiles, handler] =
      forms[operation.requireOneOf({"m8n8k16", "m16n8k16", "m16n8k32"})];
  operation.require("s32");
  operation.require("s32");
  const Type a = operation.takeType();
  const Type b = operation.takeType();
  if (a.bits != 8 || b.bits != 8) refuse("this form is not implemented");

  RowList inputs;
  appendFragment(operation, 1, halves * tiles, inputs);
  appendFragment(operation, 2, tiles, inputs);
  appendFragment(operation, 3, 2 * halves, inputs);
  const RowList outputs = destinationFragment(operation, 2 * halves);
  operation.builder().emit(handler, outputs, inputs).mode =
      (a.isSigned() ? 1 : 0) | (b.isSigned() ? 2 : 0) | (operation.take("satfinite") ? 4 : 0);
  makeLastWarpWide(operation);
}

void decodeMultiply(Operation& operation) {
  Builder& builder = operation.builder();
  operation.require("row");
  operation.require("col");
  if (!operation.hasFloatType()) return decodeIntegerMultiply(operation);
  if (operation.take("m16n8k32")) return decodeFloat8Multiply(operation);
  const size_t depth = size_t{4} << operation.requireOneOf({"m16n8k4", "m16n8k8", "m16n8k16"});
  const Type result = operation.takeType();
  const Type factor = operation.takeType();
  const size_t tiles = depth * factor.bytes() / sizeof(Halves8);
  if (operation.takeType() != factor || operation.takeType() != result ||
      (!factor.isHalf() && factor.kind != Type::TensorFloat) || tiles == 0 || tiles > 2) {
    refuse("this form is not implemented");
  }

  RowList inputs;
  appendFragment(operation, 1, 2 * tiles, inputs);
  appendFragment(operation, 2, tiles, inputs);
  // An fp16 accumulator is unpacked to fp32 before the multiplication and packed again after it.
  const uint32_t packing = result.isHalf() ? 2 : 1;
  for (const ptx::Operand& c : fragment(operation, 3, 4 / packing)) {
    for (uint32_t element = 0; element < packing; ++element) {
      inputs.append(widenFloat(builder, operation.read(c, kF32), result, element, kF32));
    }
  }
  const std::span<const ptx::Operand> targets = fragment(operation, 0, 4 / packing);
  RowList outputs;
  for (size_t index = 0; index < 4; ++index) {
    outputs.push_back(packing == 2 ? builder.newRows(1)
                                   : operation.destination(targets[index], kF32).low);
  }
  builder.emit(tiles == 1 ? multiplierFor<1>(factor) : multiplierFor<2>(factor), outputs, inputs);
  makeLastWarpWide(operation);
  for (size_t index = 0; packing == 2 && index < 2; ++index) {
    const Value low = narrowFloat(builder, {outputs[2 * index]}, result, Rounding::Nearest);
    const Value high = narrowFloat(builder, {outputs[2 * index + 1]}, result, Rounding::Nearest);
    operation.write(targets[index], kU32, packHalves(builder, low, high));
  }
}

}  // namespace

void makeLastWarpWide(Operation& operation) {
  operation.require("sync");
  operation.require("aligned");
  operation.builder().last().kind = Instruction::Collective;
  operation.builder().last().condition = operation.constant(kAllLanes).low;
}

Opcodes matrixOpcodes() {
  return {{"ldmatrix", decodeLoadMatrix}, {"stmatrix", decodeStoreMatrix}, {"mma", decodeMultiply}};
}

}  // namespace salicon::gpusim
