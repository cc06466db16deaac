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

/// One step. A PTX instruction becomes one or a few of these, and only branches are conditional.
struct Instruction {
  enum Kind : uint8_t {
    Plain,
    Collective,   ///< Runs once every live lane in the mask in row `condition` has arrived.
    WarpBarrier,  ///< The same, but those lanes may also wait at other warp barriers.
    Barrier,      ///< Runs, then waits for the block's barrier number `mode`.
    Branch,       ///< To `immediate`, for the lanes whose `condition` equals `mode`.
    Jump,         ///< To `immediate`.
    Exit,
  };
  static constexpr size_t kMaxRows = 14;

  Handler handler = nullptr;
  Kind kind = Plain;
  uint8_t flops = 0;   ///< For each active lane.
  uint8_t issues = 0;  ///< How many PTX instructions start with this step.
  uint8_t outputCount = 0;
  uint8_t inputCount = 0;
  std::array<RowIndex, kMaxRows> rows{};  ///< The outputs, then the inputs.
  RowIndex condition = kNoRow;
  int64_t immediate = 0;    ///< For a memory access, what is added to its address.
  Handler inner = nullptr;  ///< What a wrapping handler calls.
  Space space = Space::Generic;
  Scope scope = Scope::None;
  bool isNonCoherent = false;  ///< `ld.global.nc`, whose cache does not see the kernel's stores.
  uint8_t mode = 0;            ///< Picks among the handler's variants.
  Type type;
  uint32_t rank = 0;  ///< Among diverged lanes, those at the lowest rank run first.
  uint32_t line = 0;

  bool hasTarget() const { return kind == Branch || kind == Jump; }
  std::span<const RowIndex> outputs() const { return {rows.data(), outputCount}; }
  std::span<const RowIndex> inputs() const { return {rows.data() + outputCount, inputCount}; }
};

/// Values that are set before a thread starts. The first four come in threes: x, y and z.
enum class Special : uint8_t {
  ThreadIndex = 0,
  BlockSize = 3,
  BlockIndex = 6,
  GridSize = 9,
  Lane = 12,
  WarpIndex,
  LaneMaskEqual,
  LaneMaskBelow,
  LaneMaskAtMost,
  LaneMaskAbove,
  LaneMaskAtLeast,
  DynamicSharedStart,
  DynamicSharedBytes,
};

struct Kernel {
  struct Parameter {
    uint32_t offset;
    uint32_t bytes;
  };

  std::string name;
  std::vector<Instruction> code;
  std::vector<std::array<uint16_t, 4>> fmaRows;  ///< The operands of the batched fmas.
  uint32_t rowCount = 0;
  std::vector<std::pair<RowIndex, uint32_t>> constants;
  std::vector<std::pair<RowIndex, Special>> specials;
  std::vector<Parameter> parameters;
  uint32_t parameterBytes = 0;
  uint32_t localBytes = 0;
  uint32_t staticSharedBytes = 0;  ///< Dynamic shared memory starts here.
};

constexpr uint64_t roundUp(uint64_t value, uint64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

}  // namespace salicon::gpusim
