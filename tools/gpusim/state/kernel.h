// A kernel as the simulator runs it: what decode/ makes and execute/ takes.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "tools/gpusim/ptx/type.h"

namespace salicon::gpusim {

constexpr uint32_t kLanes = 32;
using LaneMask = uint32_t;
constexpr LaneMask kAllLanes = ~LaneMask{0};
constexpr uint32_t kWarpgroupWarps = 4;

/// One 32-bit register across a warp. A 64-bit register is two rows, a predicate holds 0 or 1, and
/// a narrower value sits in the low bits under bits that mean nothing.
struct alignas(64) Row : std::array<uint32_t, kLanes> {};

using RowIndex = uint32_t;
constexpr RowIndex kNoRow = ~RowIndex{0};

/// The threads among which an access is atomic, or for which a fence orders accesses.
enum class Scope : uint8_t { None, Block, Device };

struct Warp;
struct Instruction;

/// Runs one instruction for a warp. It may write every lane of its outputs, for the interpreter
/// puts back the inactive ones. An output may be the same row as an input.
using Handler = void (*)(Warp&, const Instruction&);

/// What some lanes of a warp wait for at an instruction.
struct Condition {
  bool (*holds)(const Warp&, const Instruction&, LaneMask);
  /// Completes "waits for ..." in the report of a deadlock.
  std::string (*describe)(const Warp&, const Instruction&, LaneMask);
  /// Whether the instruction may also run before it holds, to say that it does not.
  bool timesOut = false;
};

/// One step. A PTX instruction becomes one or a few of these, and only branches are conditional.
struct Instruction {
  enum Kind : uint8_t {
    Plain,
    Collective,   ///< Runs once every live lane in the mask in row `condition` has arrived.
    WarpBarrier,  ///< The same, but those lanes may also wait at other warp barriers.
    Barrier,      ///< Runs, then waits for the block's barrier that it has chosen.
    Warpgroup,    ///< Runs once for four warps, given the first, when all their lanes have arrived.
    Wait,         ///< Runs once `awaited` holds.
    Branch,       ///< To `immediate`, for the lanes whose `condition` equals `mode`.
    Jump,         ///< To `immediate`.
    Exit,
  };
  static constexpr size_t kMaxRows = 14;

  Handler handler = nullptr;
  Kind kind = Plain;
  uint8_t flops = 0;             ///< For each active lane.
  uint8_t specialFunctions = 0;  ///< Likewise.
  uint8_t wideFlops = 0;         ///< Those of `flops` that take a lane of fp32 or fp64.
  uint8_t issues = 0;            ///< How many PTX instructions start with this step.
  uint8_t operations = 0;        ///< Those of them that do more than name a value anew.
  uint8_t outputCount = 0;
  uint8_t inputCount = 0;
  std::array<RowIndex, kMaxRows> rows{};  ///< The outputs, then the inputs.
  RowIndex condition = kNoRow;
  int64_t immediate = 0;    ///< For a memory access, what is added to its address.
  Handler inner = nullptr;  ///< What a wrapping handler calls.
  const Condition* awaited = nullptr;
  Space space = Space::Generic;
  Scope scope = Scope::None;
  bool isNonCoherent = false;  ///< `ld.global.nc`, whose cache does not see the kernel's stores.
  bool bypassesL1 = false;     ///< `cp.async.cg`.
  bool isMove = false;
  uint8_t mode = 0;  ///< Picks among the handler's variants.
  Type type;
  uint32_t rank = 0;  ///< Among diverged lanes, those at the lowest rank run first.
  uint32_t line = 0;

  bool hasTarget() const { return kind == Branch || kind == Jump; }
  std::span<const RowIndex> outputs() const { return {rows.data(), outputCount}; }
  std::span<const RowIndex> inputs() const { return {rows.data() + outputCount, inputCount}; }
};

/// Values that are set before a thread starts. The first eight come in threes: x, y and z.
enum class Special : uint8_t {
  ThreadIndex = 0,
  BlockSize = 3,
  BlockIndex = 6,
  GridSize = 9,
  BlockInCluster = 12,
  ClusterSize = 15,
  ClusterIndex = 18,
  ClusterGridSize = 21,
  Lane = 24,
  RankInCluster,
  BlocksInCluster,
  WarpIndex,
  LaneMaskEqual,
  LaneMaskBelow,
  LaneMaskAtMost,
  LaneMaskAbove,
  LaneMaskAtLeast,
  DynamicSharedStart,
  DynamicSharedBytes,
};

/// A `wgmma.mma_async`, which has too many registers for an Instruction.
struct WarpgroupMultiply {
  struct Operand {
    Type type;
    bool isTransposed = false;  ///< M-major or N-major in shared memory.
  };

  uint32_t n = 0;
  Type accumulator;
  Operand a;
  Operand b;
  bool isAInRegisters = false;
  bool negates = false;
  bool saturates = false;
  std::vector<RowIndex> rows;     ///< The accumulators, and then any of A.
  std::vector<uint32_t> watched;  ///< Their numbers among the watched registers.
};

/// The watched registers that one instruction uses.
struct RegisterUse {
  std::vector<uint32_t> read;
  std::vector<uint32_t> written;
  bool isMove;
};

struct Kernel {
  struct Parameter {
    uint32_t offset;
    uint32_t bytes;
  };

  std::string name;
  std::vector<Instruction> code;
  std::vector<std::array<uint16_t, 4>> fmaRows;  ///< The operands of the batched fmas.
  std::vector<WarpgroupMultiply> multiplies;     ///< Those of the Warpgroup steps, by `immediate`.
  std::vector<RegisterUse> registerUses;
  uint32_t watchedRegisters = 0;
  uint32_t rowCount = 0;
  std::vector<std::pair<RowIndex, uint32_t>> constants;
  std::vector<std::pair<RowIndex, Special>> specials;
  std::vector<Parameter> parameters;
  uint32_t parameterBytes = 0;
  uint32_t localBytes = 0;
  uint32_t staticSharedBytes = 0;  ///< Dynamic shared memory starts here.
  std::array<uint32_t, 3> clusterSize{1, 1, 1};
  uint32_t registers = 0;  ///< The most that each thread can start with, or 0 if nothing says.
  bool hasAsyncAccesses = false;      ///< It has an mbarrier, a bulk copy or a `wgmma`.
  bool waitsForEarlierGrids = false;  ///< It has a `griddepcontrol.wait`.
};

constexpr uint64_t roundUp(uint64_t value, uint64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

}  // namespace salicon::gpusim
