#pragma once

#include "backend/cuda/hopper/pipeline.h"
#include "backend/cuda/tile/staged_tile.h"

// `wgmma`: the four warps of a warpgroup multiply 64 rows by up to 256 columns, from shared memory
// and asynchronously. Each warp has 16 of the rows, in the fragments of `mma.sync`.
namespace salicon::cuda {

inline constexpr int kWarpgroupRows = kWarpgroupWarps * kFragmentRows;

/// A ring of tiles in the swizzled layout that bulk copies write and `wgmma` reads.
class SwizzledRing {
 public:
  /// A line has 32 or 64 bytes, or a multiple of 128. There are a multiple of 8 lines.
  SwizzledRing(kernel::Builder& b, const std::string& name, int stages, int64_t lines,
               int64_t lineBytes);

  /// For a StagedTile that fills it.
  const StagedTile::Layout& layout() const { return layout_; }
  int64_t stageBytes() const { return layout_.lines * layout_.chunks * kVectorBytes; }
  /// A bulk copy fills lines of one slab, which is this wide.
  int swizzleBytes() const { return static_cast<int>(layout_.slabChunks()) * kVectorBytes; }
  kernel::Address lineAt(Expr position, Expr line, Expr slab = 0) const;

  /// The descriptor of the matrix that starts there, at a multiple of 8 lines.
  kernel::Vector describe(Expr position, Expr line, Expr slab = 0) const;
  /// That of the matrix which starts so much further: a multiple of 8 lines, and of 32 bytes along
  /// them. Where the lines are indices of K, the bytes are whole slabs.
  kernel::Vector advance(const kernel::Vector& descriptor, Expr lines, Expr bytes) const;

 private:
  kernel::Builder& b_;
  StagedTile::Layout layout_;
};

/// Starts the WarpgroupMultiply statements of `body` as one group.
void startMultiplying(kernel::Builder& b, const std::function<void()>& body);

/// Waits until no more than `pending` groups are in flight. Other statements may then use the
/// register arrays in `finished`, which none of those must touch.
void awaitMultiplying(kernel::Builder& b, int pending,
                      const std::vector<kernel::ArrayId>& finished = {});

/// Keeps statements that touch a register array on their side of a group's start or end.
void pinRegisters(kernel::Builder& b, kernel::ArrayId array);

}  // namespace salicon::cuda
