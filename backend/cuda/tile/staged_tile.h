#pragma once

#include <algorithm>
#include <functional>

#include "backend/common/matmul.h"
#include "backend/cuda/tile/gpus.h"

// Operands of `mma.sync` on their way from memory to a warp's registers. Lines of them move in
// chunks of 16 bytes, which are also the rows of `ldmatrix`, so none of this depends on their type.
namespace salicon::cuda {

/// One `mma.sync` multiplies 16 lines of two chunks by 8 such lines. Thread `t` has four of the
/// accumulators: in rows `t / 4` and `t / 4 + 8`, the column `t % 4 * 2` and the next.
inline constexpr int kFragmentRows = 16;
inline constexpr int kFragmentColumns = 8;
inline constexpr int kFragmentBytes = 2 * kVectorBytes;
inline constexpr int kFragmentAccumulators = 4;
inline constexpr int kWordBytes = 4;
inline constexpr int kChunkWords = kVectorBytes / kWordBytes;

/// The column to stage at a line of the right operand, so that a thread's accumulators from
/// `run / 2` neighbouring fragments are `run` neighbouring columns, and can move as one vector.
Expr columnStagedAt(Expr line, int run);

inline int64_t accumulatorsPerThread(const Tile& warp) { return warp.m * warp.n / kWarpThreads; }

/// A register array of whole fragments, whose columns were staged in runs.
struct WarpAccumulators {
  kernel::Builder* b = nullptr;
  kernel::ArrayId array = 0;
  Tile tile;
  int run = 2;

  int64_t rowFragments() const { return tile.m / kFragmentRows; }
  int64_t columnFragments() const { return tile.n / kFragmentColumns; }
  /// A thread has this many rows, and this many runs in each.
  int64_t ownRows() const { return 2 * rowFragments(); }
  int64_t ownRuns() const { return 2 * columnFragments() / run; }

  /// Adds a left fragment times a pair of right ones to the two fragments that they make.
  void addProducts(DType operandType, Expr down, Expr pair, const kernel::Vector& lhs,
                   const kernel::Vector& rhs) const;

  kernel::Ref fragment(Expr down, Expr across) const;
  kernel::Ref runAt(Expr ownRow, Expr ownRun) const;
  /// Where those are in the warp's tile.
  static Expr rowOf(Expr thread, Expr ownRow);
  Expr columnsOf(Expr thread, Expr ownRun) const;

  /// Writes each run where `place` says, given its columns in the warp's tile.
  void write(Writer& writer,
             const std::function<MaskedIndex(Expr ownRow, Expr columns)>& place) const;
};

/// A ring of tiles in shared memory, swizzled so that no access to them has a bank conflict.
class StagedTile {
 public:
  struct Layout {
    /// A shared array of U32, and where in it the ring starts.
    kernel::ArrayId array = 0;
    int64_t firstWord = 0;
    int64_t stages = 1;
    int64_t lines = 0;
    /// Of a line: an even number.
    int64_t chunks = 0;
    /// As bulk copies write and `wgmma` reads. A stage is then slabs of lines, each slab 2, 4 or 8
    /// chunks wide, in which a chunk's place is XORed with its row of banks.
    bool hasHardwareSwizzle = false;

    int64_t slabChunks() const { return std::min<int64_t>(chunks, 8); }
    int64_t endWord() const { return firstWord + stages * lines * chunks * kChunkWords; }
  };

  /// How chunks travel. Those that are converted, scattered or misaligned always take registers.
  struct Route {
    bool copiesAsynchronously = true;
    /// Chunks wait in registers to be committed, instead of stalling the thread until they arrive.
    bool holds = false;
    /// Neighbouring threads take neighbouring lines, since it is those that are close in memory.
    bool crossesLines = false;
    /// For `wgmma`, which would only cut an F32 short.
    bool roundsToTF32 = false;
  };

  /// What to read for a line, given the positions along it that the lanes have.
  using Source = std::function<MaskedIndex(Expr line, Expr positions, int lanes)>;

  StagedTile(Lowering& lowering, const Layout& layout, Value operand, DType element, int threads)
      : lowering_(lowering),
        layout_(layout),
        operand_(operand),
        element_(element),
        threads_(threads) {}

  const Layout& layout() const { return layout_; }

  /// Starts filling a step's stage, with zeros where the source is masked. The stage is ready after
  /// the returned function, a wait for the copies, and a barrier.
  std::function<void()> fetch(Expr step, const Source& source, Route route) const;

  /// The left fragment of the 16 lines from `firstLine`, at the `k`th pair of chunks.
  kernel::Vector leftFragment(Expr step, Expr firstLine, Expr k) const;
  /// The same for 16-bit elements with a line for each index of K, from the `k`th 16 lines.
  kernel::Vector transposedLeftFragment(Expr step, Expr firstRow, Expr k) const;
  /// The two right fragments of the 16 lines from `firstLine`, one after the other.
  kernel::Vector rightFragments(Expr step, Expr firstLine, Expr k) const;
  /// The same for 16-bit elements whose lines are indices of K, and whose chunks are columns.
  kernel::Vector transposedRightFragments(Expr step, Expr firstLine, Expr k) const;
  /// Neighbouring words of a line, within one chunk.
  kernel::Vector words(Expr step, Expr line, Expr first, int lanes) const;

 private:
  kernel::Address chunkAt(Expr step, Expr line, Expr chunk) const;

  Lowering& lowering_;
  Layout layout_;
  Value operand_;
  DType element_;
  int threads_;
};

}  // namespace salicon::cuda
