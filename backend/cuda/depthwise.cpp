// Depthwise convolutions. A thread takes a vector of channels at a run of neighbouring positions.
// Their windows overlap, so it loads each pixel under them, and each tap's weights, only once.
#include <algorithm>
#include <array>

#include "backend/cuda/per_thread.h"

namespace salicon::cuda {
namespace {

using kernel::Address;
using kernel::Builder;
using kernel::Vector;

constexpr int kBlockThreads = 128;
/// In order of preference. A run divides its axis, so that no position needs a mask of its own.
constexpr std::array<int64_t, 5> kRuns{4, 5, 7, 3, 2};
constexpr int64_t kWidestWindow = 11;
constexpr int64_t kUnrolledLines = 3;
/// With fewer threads than this for a multiprocessor, more threads gain more than fewer loads.
constexpr int64_t kWantedThreads = 256;
constexpr int kMostLanes = 8;

class Depthwise {
 public:
  Depthwise(Lowering& lowering, const MatrixProduct& product, int lanes, int64_t run)
      : lowering_(lowering), b_(lowering.b), product_(product), lanes_(lanes), run_(run) {}

  void build() {
    const Shape grid{floorDiv(product_.rows(), run_), floorDiv(product_.batches(), lanes_)};
    const Expr items = elementCount(grid);
    b_.launch(ceilDiv(items, kBlockThreads), kBlockThreads);
    const Expr item = b_.task() * kBlockThreads + b_.thread();
    b_.when(less(item, items), [&] {
      const Coordinates at = unflatten(b_.bind("item", item, items), grid);
      firstRow_ = at[0] * run_;
      channels_ = at[1] * lanes_ + kernel::lane(lanes_);
      sums_ = declareFilled(b_, "sums", Scalar::of(product_.accumulator(), 0), run_ * lanes_);
      b_.loopNest("line", {floorDiv(product_.depth(), width())}, kUnrolledLines,
                  [&](const Coordinates& line) { addLineOfTaps(line[0] * width()); });
      b_.unroll("position", run_, [&](Expr position) {
        lowering_.writer.write(product_.ofResult(channels_, firstRow_ + position, 0, lanes_),
                               b_.load(sumsAt(position), lanes_));
      });
    });
  }

 private:
  int64_t width() const { return product_.parts().extents[product_.parts().depth.back()].value(); }
  Address sumsAt(Expr position) const { return Builder::run(sums_, position * lanes_, lanes_); }

  Vector read(Value operand, const Selection& selection) {
    return b_.cast(lowering_.reader.read(operand, selection), product_.accumulator());
  }

  void addLineOfTaps(Expr firstTap) {
    std::vector<std::pair<Address, Vector>> loaded;
    const auto pixel = [&](const Selection& selection) {
      const std::optional<Address> address = lowering_.reader.locate(product_.lhs(), selection);
      if (!address) return read(product_.lhs(), selection);
      for (const auto& [other, vector] : loaded) {
        if (other.offset == address->offset && other.mask == address->mask) return vector;
      }
      return loaded.emplace_back(*address, read(product_.lhs(), selection)).second;
    };
    for (int64_t tap = 0; tap < width(); ++tap) {
      const Vector weights =
          read(product_.rhs(), product_.ofRhs(channels_, firstTap + tap, 0, lanes_));
      for (int64_t position = 0; position < run_; ++position) {
        const Vector x =
            pixel(product_.ofLhs(channels_, firstRow_ + position, firstTap + tap, lanes_));
        b_.store(sumsAt(position),
                 b_.compute(Opcode::Fma, {x, weights, b_.load(sumsAt(position), lanes_)}));
      }
    }
  }

  Lowering& lowering_;
  Builder& b_;
  const MatrixProduct& product_;
  int lanes_;
  int64_t run_;
  Expr firstRow_;
  Expr channels_;
  kernel::ArrayId sums_ = 0;
};

}  // namespace

bool lowerDepthwise(Lowering& lowering, const CudaTarget& target) {
  const MatrixProduct product(lowering.group.anchor);
  const Contraction& parts = product.parts();
  if (!parts.isBatchInnermost() || parts.rows.empty() || !parts.columns.empty() ||
      parts.depth.empty() || !product.depth().isConstant() || product.depth() == 0 ||
      parts.extents[parts.depth.back()].bounds().max > kWidestWindow) {
    return false;
  }
  const int lanes = std::min(lanesFor(lowering, product.batches()), kMostLanes);
  const int64_t vectors = (product.rows() * product.batches()).bounds().max / lanes;
  const auto* run = std::ranges::find_if(kRuns, [&](int64_t length) {
    return isMultipleOf(parts.extents[parts.rows.back()], length) &&
           vectors / length >= kWantedThreads * target.multiprocessors;
  });
  if (run == kRuns.end()) return false;
  Depthwise(lowering, product, lanes, *run).build();
  return true;
}

}  // namespace salicon::cuda
