// wgmma and setmaxnreg. A wgmma computes its result as soon as all four warps have issued it. That
// it is asynchronous shows only in the hazards.
#include "tools/gpusim/builder/lanewise.h"
#include "tools/gpusim/hazards/async_checks.h"
#include "tools/gpusim/hazards/register_checks.h"
#include "tools/gpusim/instructions/float16.h"
#include "tools/gpusim/instructions/instructions.h"
#include "tools/gpusim/instructions/tiles.h"
#include "tools/gpusim/state/tensor_map.h"

namespace salicon::gpusim {
namespace {

constexpr size_t kTilesOfA = 2 * TileProduct::kMostRows / kLines;
constexpr size_t kMostTilesOfB = 2 * TileProduct::kMostColumns / kLines;
constexpr size_t kRegistersOfA = kTilesOfA / kWarpgroupWarps;

/// The inputs of a wgmma's step. A descriptor has two rows.
enum WarpgroupInput : uint8_t { ScalesAccumulators = 0, DescriptorOfB = 1, DescriptorOfA = 3 };

/// Where an operand lies in shared memory.
struct MatrixDescriptor {
  explicit MatrixDescriptor(uint64_t bits)
      : start(bytesAt(bits, 0)),
        leadingOffset(bytesAt(bits, 16)),
        strideOffset(bytesAt(bits, 32)),
        baseOffset(bits >> 49 & 7),
        swizzleBytes(bits >> 62 == 0 ? 0 : 256 >> (bits >> 62)) {}

  /// The first line of the tile that is number `block` along M or N, and `half` along K.
  uint32_t tileAt(uint32_t block, uint32_t half, bool isTransposed) const {
    if (swizzleBytes == 0) return start + block * strideOffset + half * leadingOffset;
    if (!isTransposed) return start + block * strideOffset + half * kChunkBytes;
    const uint32_t along = block * kChunkBytes;
    return start + along % swizzleBytes + along / swizzleBytes * leadingOffset +
           half * strideOffset;
  }
  uint32_t lineStride() const { return std::max(swizzleBytes, kChunkBytes); }

  uint32_t start;
  uint32_t leadingOffset;
  uint32_t strideOffset;
  uint32_t baseOffset;
  uint32_t swizzleBytes;

 private:
  static uint32_t bytesAt(uint64_t bits, int position) { return (bits >> position & 0x3FFF) << 4; }
};

/// An input that every thread of the warpgroup must give alike.
uint32_t uniformInput(std::span<const Warp> warps, const Instruction& instruction, size_t slot) {
  const uint32_t value = warps[0].input(instruction, slot)[0];
  for (const Warp& warp : warps) {
    uint32_t differences = 0;
    for (const uint32_t other : warp.input(instruction, slot)) differences |= other ^ value;
    if (differences == 0) continue;
    warp.fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, instruction, 0,
               "the threads of a warpgroup give a wgmma different descriptors or scales");
  }
  return value;
}

void readOperand(std::span<const Warp> warps, const Instruction& instruction, size_t slot,
                 bool isTransposed, std::span<Row> tiles) {
  const Warp& first = warps[0];
  Block& block = *first.block;
  const MatrixDescriptor matrix(uint64_t{uniformInput(warps, instruction, slot + 1)} << 32 |
                                uniformInput(warps, instruction, slot));
  if (matrix.baseOffset != 0) {
    first.fault(CUDA_ERROR_NOT_SUPPORTED, instruction, 0,
                "a matrix descriptor's base offset is not simulated");
  }
  std::array<uint32_t, kMostTilesOfB * kLines> offsets;
  for (uint32_t tile = 0; tile < tiles.size(); ++tile) {
    const uint32_t start = matrix.tileAt(tile / 2, tile % 2, isTransposed);
    uint32_t* const ofLine = &offsets[tile * kLines];
    uint32_t highest = 0;
    SALICON_UNROLL
    for (uint32_t line = 0; line < kLines; ++line) {
      ofLine[line] = swizzled(start + line * matrix.lineStride(), matrix.swizzleBytes);
      highest = std::max(highest, ofLine[line]);
    }
    if (highest + kChunkBytes > block.launch.sharedBytes()) {
      first.fault(CUDA_ERROR_ILLEGAL_ADDRESS, instruction, 0,
                  fmt::format("out-of-bounds wgmma read at offset {} of {} bytes of shared memory",
                              highest, block.launch.sharedBytes()));
    }
    Lines lines;
    SALICON_UNROLL
    for (size_t line = 0; line < kLines; ++line) {
      lines[line] = readAs<Halves8>(block.shared + ofLine[line]);
    }
    if (isTransposed) lines = transpose(lines);
    SALICON_UNROLL
    for (size_t line = 0; line < kLines; ++line) writeAs(lineOf(tiles[tile], line), lines[line]);
  }
  if (!block.asyncChecks) return;
  block.asyncChecks->read({warps, instruction, 0, block.ordering.now(Role::Multiplies, first.index),
                           std::span(offsets).first(tiles.size() * kLines)});
}

/// Multiplies into pairs of fp16 accumulators, through fp32 ones.
void multiplyIntoHalves(TileProduct product) {
  const std::span<Row* const> pairs = product.accumulators;
  std::vector<Row> wide(2 * pairs.size());
  std::vector<Row*> pointers;
  for (size_t index = 0; index < wide.size(); ++index) {
    for (uint32_t lane = 0; lane < kLanes; ++lane) {
      wide[index][lane] =
          std::bit_cast<uint32_t>(widenHalf((*pairs[index / 2])[lane] >> index % 2 * 16));
    }
    pointers.push_back(&wide[index]);
  }
  product.accumulators = pointers;
  multiplyTiles(product);
  for (size_t index = 0; index < pairs.size(); ++index) {
    for (uint32_t lane = 0; lane < kLanes; ++lane) {
      (*pairs[index])[lane] = nearestHalf(std::bit_cast<float>(wide[2 * index][lane])) |
                              nearestHalf(std::bit_cast<float>(wide[2 * index + 1][lane])) << 16;
    }
  }
}

void countMultiply(Block& block, const WarpgroupMultiply& multiply) {
  const uint32_t bytes = multiply.a.type.bytes();
  const uint64_t flops = 2 * TileProduct::kMostRows * multiply.n * (2 * kChunkBytes / bytes);
  block.countTensorCoreFlops(flops, bytes);
  block.counters.warpgroupFlops += flops;
  if (!block.launch.countsTransactions) return;
  const uint64_t tiles = (multiply.isAInRegisters ? 0 : kTilesOfA) + 2 * multiply.n / kLines;
  block.counters.sharedWavefronts += tiles;
  block.counters.sharedWavefrontsIdeal += tiles;
}

/// Each warp has 16 rows. Its registers of A, and of the accumulators, take turns between the upper
/// eight and the lower.
void multiplyInWarpgroup(Warp& first, const Instruction& instruction) {
  Block& block = *first.block;
  const WarpgroupMultiply& multiply = block.launch.kernel.multiplies[instruction.immediate];
  countMultiply(block, multiply);
  if (block.launch.skipsData()) return;
  const std::span<Warp> warps = block.warps.subspan(first.index, kWarpgroupWarps);
  const size_t columnBlocks = multiply.n / kLines;
  const size_t rowsOfBlock = multiply.accumulator.isHalf() ? 1 : 2;
  const RowIndex* const rowsOfA = multiply.rows.data() + 2 * rowsOfBlock * columnBlocks;

  std::array<Row, kTilesOfA> a;
  std::array<Row, kMostTilesOfB> b;
  std::array<Row*, kTilesOfA * kMostTilesOfB / 2> accumulators;
  size_t count = 0;
  for (size_t rowBlock = 0; rowBlock < kTilesOfA / 2; ++rowBlock) {
    Row* const rows = warps[rowBlock / 2].rows;
    const RowIndex* own = multiply.rows.data() + rowBlock % 2 * rowsOfBlock;
    for (size_t column = 0; column < columnBlocks; ++column, own += 2 * rowsOfBlock) {
      for (size_t row = 0; row < rowsOfBlock; ++row) accumulators[count++] = &rows[own[row]];
    }
    for (size_t half = 0; multiply.isAInRegisters && half < 2; ++half) {
      a[2 * rowBlock + half] = rows[rowsOfA[2 * half + rowBlock % 2]];
    }
  }
  if (!multiply.isAInRegisters) {
    readOperand(warps, instruction, DescriptorOfA, multiply.a.isTransposed, a);
  }
  const std::span tilesOfB = std::span(b).first(2 * columnBlocks);
  readOperand(warps, instruction, DescriptorOfB, multiply.b.isTransposed, tilesOfB);
  if (uniformInput(warps, instruction, ScalesAccumulators) == 0) {
    for (Row* row : std::span(accumulators).first(count)) row->fill(0);
  }

  const TileProduct product{
      multiply.a.type,  multiply.b.type,   a, tilesOfB, {accumulators.data(), count},
      multiply.negates, multiply.saturates};
  multiply.accumulator.isHalf() ? multiplyIntoHalves(product) : multiplyTiles(product);
  if (!block.launch.findsHazards) return;
  const uint32_t issuedUntil = block.ordering.tick();
  for (Warp& warp : warps) {
    warp.multiplies.issuedUntil = issuedUntil;
    lendRegisters(warp, instruction, multiply.watched);
  }
}

/// Takes the types and a shape such as m64n128k16.
WarpgroupMultiply takeForm(Operation& operation) {
  WarpgroupMultiply multiply{.accumulator = operation.takeType(),
                             .a = {operation.takeType()},
                             .b = {operation.takeType()},
                             .saturates = operation.take("satfinite")};
  const uint32_t bytes = multiply.a.type.bytes();
  for (uint32_t n = kLines; bytes != 0 && n <= TileProduct::kMostColumns; n += kLines) {
    if (operation.take(fmt::format("m64n{}k{}", n, 2 * kChunkBytes / bytes))) multiply.n = n;
  }
  if (multiply.n == 0 || bytes > 4 || multiply.b.type.bytes() != bytes) {
    refuse("this form is not implemented");
  }
  return multiply;
}

/// `d, a, b, scale-d`, then for floats `scale-a, scale-b`, then for 16-bit ones whether each
/// operand in shared memory is transposed.
void decodeWarpgroupMultiply(Operation& operation) {
  WarpgroupMultiply multiply = takeForm(operation);
  multiply.isAInRegisters = operation.operand(1).kind == ptx::Operand::List;
  if (operation.elements(0).size() != multiply.n * multiply.accumulator.bytes() / 8 ||
      (multiply.isAInRegisters && operation.elements(1).size() != kRegistersOfA)) {
    refuse("a fragment has the wrong length");
  }
  for (const ptx::Operand& target : operation.elements(0)) {
    multiply.rows.push_back(operation.destination(target, kU32).low);
  }
  RowList inputs{operation.read(3, kPredicate), operation.read(2, kU64)};
  if (multiply.isAInRegisters) {
    for (const ptx::Operand& source : operation.elements(1)) {
      multiply.rows.push_back(operation.read(source, kU32).low);
    }
  } else {
    inputs.append(operation.read(1, kU64));
  }
  if (multiply.a.type.isFloat()) multiply.negates = operation.literal(4) != operation.literal(5);
  if (multiply.a.type.isHalf()) {
    multiply.a.isTransposed = !multiply.isAInRegisters && operation.literal(6) != 0;
    multiply.b.isTransposed = operation.literal(multiply.isAInRegisters ? 6 : 7) != 0;
  }
  Kernel& kernel = operation.builder().kernel();
  Instruction& instruction =
      operation.builder().emit(vectorised<multiplyInWarpgroup>(), {}, inputs);
  instruction.kind = Instruction::Warpgroup;
  instruction.immediate = std::ssize(kernel.multiplies);
  kernel.multiplies.push_back(std::move(multiply));
  kernel.hasAsyncAccesses = true;
}

void decodeWarpgroupInstruction(Operation& operation) {
  enum Form : uint8_t { Fence, Commit, Wait, Multiply };
  constexpr Handler kHandlers[] = {
      [](Warp& warp, const Instruction&) { ++warp.multiplyFences; },
      [](Warp& warp, const Instruction&) { warp.multiplies.commit(); },
      // One warp's wait stands for the whole product, as it does for CUTLASS.
      [](Warp& warp, const Instruction& wait) {
        waitForAsyncGroups(warp, warp.multiplies, wait.immediate, Role::Multiplies,
                           warp.index / kWarpgroupWarps * kWarpgroupWarps);
      }};
  const size_t form = operation.requireOneOf({"fence", "commit_group", "wait_group", "mma_async"});
  if (form == Multiply) {
    operation.require("sync");
    operation.require("aligned");
    return decodeWarpgroupMultiply(operation);
  }
  operation.builder().emit(kHandlers[form]).immediate = form == Wait ? operation.literal(0) : 0;
  makeLastWarpWide(operation);
}

/// A warp that asks for more registers waits until others have given them up.
constexpr Condition kRegistersAreSpare{
    .holds =
        [](const Warp& warp, const Instruction& instruction, LaneMask) {
          return instruction.immediate <= warp.registers + warp.block->spareRegisters;
        },
    .describe =
        [](const Warp& warp, const Instruction& instruction, LaneMask) {
          return fmt::format(
              "setmaxnreg to raise a thread's registers from {} to {}: the totals exceed the {} "
              "for each thread that the block started with",
              warp.registers, instruction.immediate, warp.block->launch.kernel.registers);
        }};

void decodeSetRegisters(Operation& operation) {
  Builder& builder = operation.builder();
  operation.requireOneOf({"inc", "dec"});
  operation.require("u32");
  const uint64_t count = operation.literal(0);
  if (count < 24 || count > 256 || count % 8 != 0)
    refuse("it takes a multiple of 8 from 24 to 256");
  if (builder.kernel().registers == 0) refuse("its kernel needs .maxntid or .maxnreg");
  builder.emit([](Warp&, const Instruction&) {});
  makeLastWarpWide(operation);
  Instruction& instruction = builder.emit([](Warp& warp, const Instruction& step) {
    warp.block->spareRegisters += warp.registers - step.immediate;
    warp.registers = step.immediate;
  });
  instruction.kind = Instruction::Wait;
  instruction.awaited = &kRegistersAreSpare;
  instruction.immediate = count;
}

}  // namespace

Opcodes warpgroupOpcodes() {
  return {{"wgmma", decodeWarpgroupInstruction}, {"setmaxnreg", decodeSetRegisters}};
}

}  // namespace salicon::gpusim
