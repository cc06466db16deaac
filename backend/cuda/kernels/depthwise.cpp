// Depthwise convolutions. A thread takes a vector of channels at a run of neighbouring positions.
// Their windows overlap, so it loads each pixel under them, and each tap's weights, only once.
#include <algorithm>
#include <array>
#include <map>

#include "backend/common/windowed.h"
#include "backend/cuda/kernels/templates.h"
#include "backend/cuda/tile/per_thread.h"

namespace salicon::cuda {
namespace {

using kernel::Vector;

constexpr int kDepthwiseThreads = 128;
/// In order of preference, if they divide their axis. The first also serves an axis that none does.
constexpr std::array<int64_t, 5> kRuns{4, 5, 7, 3, 2};
/// A longer line of taps goes in pieces, whose pixels fit the registers.
constexpr int64_t kMostUnrolledTaps = 11;
constexpr int64_t kUnrolledLines = 3;
/// With fewer threads than this for a multiprocessor, more threads gain more than fewer loads.
constexpr int64_t kDepthwiseWantedThreads = 256;
/// A window this large has so many loads to save that half the threads do, with narrower vectors.
constexpr int64_t kLargeWindow = 25;
constexpr int kMaxLanes = 8;

class Depthwise {
 public:
  Depthwise(Lowering& lowering, int lanes, int64_t run)
      : lowering_(lowering),
        b_(lowering.b),
        matmul_(lowering.group.anchor),
        parts_(matmul_.parts()),
        windows_(Windowed::of(matmul_).value()),
        runLabel_(parts_.m.back()),
        tapLabel_(windows_.tapAlong(runLabel_).value_or(parts_.k.back())),
        lanes_(lanes),
        run_(run) {}

  void build() {
    const Axes rows(parts_.m.begin(), parts_.m.end() - 1);
    const Shape grid{parts_.count(rows), ceilDiv(parts_.extents[runLabel_], run_),
                     floorDiv(matmul_.batches(), lanes_)};
    const Expr items = elementCount(grid);
    b_.launch(ceilDiv(items, kDepthwiseThreads), kDepthwiseThreads);
    const Expr item = b_.task() * kDepthwiseThreads + b_.thread();
    b_.when(less(item, items), [&] {
      const Coordinates at = unflatten(b_.bind("item", item, items), grid);
      Coordinates point(parts_.extents.size());
      parts_.place(point, rows, at[0]);
      point[runLabel_] = at[1] * run_;
      parts_.place(point, parts_.batch, at[2] * lanes_ + kernel::lane(lanes_));
      accumulators_ =
          declareFilled(b_, "accumulators", Scalar::of(matmul_.accumulator(), 0), run_ * lanes_);
      accumulate(point);
      point.resize(lowering_.group.anchor->rank());
      b_.unroll("position", run_, [&](Expr position) {
        MaskedIndex index{.at = point, .lanes = lanes_};
        index.at[runLabel_] = point[runLabel_] + position;
        b_.when(less(index.at[runLabel_], parts_.extents[runLabel_]),
                [&] { lowering_.writer.write(index, accumulator(position)); });
      });
    });
  }

 private:
  kernel::Ref accumulator(Expr position) const {
    return b_.vectorAt(accumulators_, position, lanes_);
  }

  Vector read(Value operand, const MaskedIndex& maskedIndex) {
    return cast(lowering_.reader.read(operand, maskedIndex), matmul_.accumulator());
  }

  void accumulate(Coordinates point) {
    Axes lines = parts_.k;
    std::erase(lines, tapLabel_);
    const int64_t width = parts_.extents[tapLabel_].value();
    const int64_t piece = tilesIn(width, tilesIn(width, kMostUnrolledTaps));
    b_.loopNest("line", {parts_.count(lines)}, kUnrolledLines, [&](const Coordinates& line) {
      parts_.place(point, lines, line[0]);
      b_.loop(
          "piece", width / piece, [&](Expr i) { addTaps(point, i * piece, piece); },
          kernel::LoopKind::Rolled);
      addTaps(point, width / piece * piece, width % piece);
    });
  }

  void addTaps(Coordinates point, Expr firstTap, int64_t count) {
    const Expr first = point[runLabel_];
    const int axis = windows_.axisOf(runLabel_);
    std::map<Expr, Vector, Expr::Order> loaded;
    for (int64_t tap = 0; tap < count; ++tap) {
      point[tapLabel_] = firstTap + tap;
      const Axes& labels = lowering_.group.anchor->as<Contract>()->rhs;
      const Vector weights = read(matmul_.rhs(), {pick(point, labels), always(), lanes_});
      for (int64_t position = 0; position < run_; ++position) {
        point[runLabel_] = first + position;
        const Coordinates pixel = windows_.inImage(point);
        const Expr key = flatten(pixel, windows_.image()->shape());
        if (!loaded.contains(key)) {
          // Only a run that reaches past its axis's end can leave the image.
          const Expr inside = isMultipleOf(parts_.extents[runLabel_], run_)
                                  ? always()
                                  : less(pixel[axis], windows_.image()->shape()[axis]);
          loaded[key] = read(windows_.image(), {pixel, inside, lanes_});
        }
        accumulator(position) = fma(loaded[key], weights, accumulator(position));
      }
    }
  }

  Lowering& lowering_;
  kernel::Builder& b_;
  Matmul matmul_;
  const Contraction& parts_;
  Windowed windows_;
  int runLabel_;
  int tapLabel_;
  int lanes_;
  int64_t run_;
  kernel::ArrayId accumulators_ = 0;
};

KernelCandidates depthwiseCandidates(const KernelRequest& request, const CudaTarget& target) {
  // Its lanes follow from the types in memory.
  const std::optional<Matmul> matmul = request.launch ? Matmul::of(request.group) : std::nullopt;
  if (!matmul) return {};
  const Contraction& parts = matmul->parts();
  if (!parts.isBatchInnermost() || parts.m.empty() || !parts.n.empty() || parts.k.empty() ||
      !Windowed::of(*matmul)) {
    return {};
  }
  const Expr length = parts.extents[parts.m.back()];
  std::vector<int64_t> runs;
  std::ranges::copy_if(kRuns, std::back_inserter(runs),
                       [&](int64_t run) { return isMultipleOf(length, run); });
  if (runs.empty()) runs.push_back(kRuns.front());

  const bool isLarge = matmul->k().value() >= kLargeWindow;
  const int64_t wanted = kDepthwiseWantedThreads * target.multiprocessors / (isLarge ? 2 : 1);
  const Lowering probe(*request.plan, *request.launch);
  const int widest = std::min(lanesFor(probe, matmul->batches()), kMaxLanes);
  KernelCandidates candidates;
  for (int lanes = widest; lanes >= (isLarge ? 1 : widest); lanes /= 2) {
    const int64_t vectors = (matmul->m() * matmul->batches()).bounds().max / lanes;
    for (const int64_t run : runs) {
      if (vectors / run < wanted) continue;
      candidates.push_back({.config = {{{"lanes", {lanes}}, {"run", {run}}}}});
    }
  }
  return candidates;
}

void lowerDepthwise(Lowering& lowering, const Config& config, const CudaTarget& /*target*/) {
  Depthwise(lowering, static_cast<int>(config["lanes"]), config["run"]).build();
}

}  // namespace

const Template kDepthwise{"depthwise", depthwiseCandidates, lowerDepthwise};

}  // namespace salicon::cuda
