// Depthwise convolutions. A thread takes a vector of channels at a run of neighbouring positions.
// Their windows overlap, so it loads each pixel under them, and each tap's weights, only once.
#include <algorithm>
#include <array>

#include "backend/cuda/kernels/templates.h"
#include "backend/cuda/tile/per_thread.h"

namespace salicon::cuda {
namespace {

using kernel::Address;
using kernel::Builder;
using kernel::Vector;

constexpr int kDepthwiseThreads = 128;
/// In order of preference. A run divides its axis, so that no position needs a mask of its own.
constexpr std::array<int64_t, 5> kRuns{4, 5, 7, 3, 2};
constexpr int64_t kWidestWindow = 11;
constexpr int64_t kUnrolledLines = 3;
/// With fewer threads than this for a multiprocessor, more threads gain more than fewer loads.
constexpr int64_t kDepthwiseWantedThreads = 256;
constexpr int kMaxLanes = 8;

class Depthwise {
 public:
  Depthwise(Lowering& lowering, const Matmul& matmul, int lanes, int64_t run)
      : lowering_(lowering), b_(lowering.b), matmul_(matmul), lanes_(lanes), run_(run) {}

  void build() {
    const Shape grid{floorDiv(matmul_.m(), run_), floorDiv(matmul_.batches(), lanes_)};
    const Expr items = elementCount(grid);
    b_.launch(ceilDiv(items, kDepthwiseThreads), kDepthwiseThreads);
    const Expr item = b_.task() * kDepthwiseThreads + b_.thread();
    b_.when(less(item, items), [&] {
      const Coordinates at = unflatten(b_.bind("item", item, items), grid);
      firstRow_ = at[0] * run_;
      channels_ = at[1] * lanes_ + kernel::lane(lanes_);
      accumulators_ =
          declareFilled(b_, "accumulators", Scalar::of(matmul_.accumulator(), 0), run_ * lanes_);
      b_.loopNest("line", {floorDiv(matmul_.k(), width())}, kUnrolledLines,
                  [&](const Coordinates& line) { addLineOfTaps(line[0] * width()); });
      b_.unroll("position", run_, [&](Expr position) {
        lowering_.writer.write(matmul_.ofResult(channels_, firstRow_ + position, 0, lanes_),
                               accumulator(position));
      });
    });
  }

 private:
  int64_t width() const { return matmul_.parts().extents[matmul_.parts().k.back()].value(); }
  kernel::Ref accumulator(Expr position) const {
    return b_.vectorAt(accumulators_, position, lanes_);
  }

  Vector read(Value operand, const MaskedIndex& maskedIndex) {
    return cast(lowering_.reader.read(operand, maskedIndex), matmul_.accumulator());
  }

  void addLineOfTaps(Expr firstTap) {
    std::vector<std::pair<Address, Vector>> loaded;
    const auto pixel = [&](const MaskedIndex& maskedIndex) {
      const std::optional<Address> address = lowering_.reader.locate(matmul_.lhs(), maskedIndex);
      if (!address) return read(matmul_.lhs(), maskedIndex);
      for (const auto& [other, vector] : loaded) {
        if (other.offset == address->offset && other.mask == address->mask) return vector;
      }
      return loaded.emplace_back(*address, read(matmul_.lhs(), maskedIndex)).second;
    };
    for (int64_t tap = 0; tap < width(); ++tap) {
      const Vector weights =
          read(matmul_.rhs(), matmul_.ofRhs(channels_, firstTap + tap, 0, lanes_));
      for (int64_t position = 0; position < run_; ++position) {
        const Vector x =
            pixel(matmul_.ofLhs(channels_, firstRow_ + position, firstTap + tap, lanes_));
        accumulator(position) = fma(x, weights, accumulator(position));
      }
    }
  }

  Lowering& lowering_;
  Builder& b_;
  const Matmul& matmul_;
  int lanes_;
  int64_t run_;
  Expr firstRow_;
  Expr channels_;
  kernel::ArrayId accumulators_ = 0;
};

KernelCandidates depthwiseCandidates(const KernelRequest& request, const CudaTarget& target) {
  // Its lanes follow from the types in memory.
  const std::optional<Matmul> matmul = request.launch ? Matmul::of(request.group) : std::nullopt;
  if (!matmul) return {};
  const Contraction& parts = matmul->parts();
  if (!parts.isBatchInnermost() || parts.m.empty() || !parts.n.empty() || parts.k.empty() ||
      !matmul->k().isConstant() || matmul->k() == 0 ||
      parts.extents[parts.k.back()].bounds().max > kWidestWindow) {
    return {};
  }
  const Lowering probe(*request.plan, *request.launch);
  const int lanes = std::min(lanesFor(probe, matmul->batches()), kMaxLanes);
  const int64_t vectors = (matmul->m() * matmul->batches()).bounds().max / lanes;
  KernelCandidates candidates;
  for (const int64_t run : kRuns) {
    if (isMultipleOf(parts.extents[parts.m.back()], run) &&
        vectors / run >= kDepthwiseWantedThreads * target.multiprocessors) {
      candidates.push_back({.config = {{{"lanes", {lanes}}, {"run", {run}}}}});
    }
  }
  return candidates;
}

void lowerDepthwise(Lowering& lowering, const Config& config, const CudaTarget& /*target*/) {
  const Matmul matmul(lowering.group.anchor);
  Depthwise(lowering, matmul, static_cast<int>(config["lanes"]), config["run"]).build();
}

}  // namespace

const Template kDepthwise{"depthwise", depthwiseCandidates, lowerDepthwise};

}  // namespace salicon::cuda
