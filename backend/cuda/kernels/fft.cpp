// An FFT on a GPU. A block has a few lines in shared memory, and deals each pass's butterflies to
// its threads.
#include "backend/common/signal/stockham.h"
#include "backend/cuda/kernels/templates.h"
#include "backend/cuda/tile/gpus.h"

namespace salicon::cuda {
namespace {

/// With a gap after every 32, the early passes' strided writes meet fewer bank conflicts.
Expr skewed(Expr index) { return index + floorDiv(index, kWarpThreads); }

int64_t planeFor(Value anchor, int64_t lines) {
  return skewed(lines * upperBound(anchor->shape()[1])).value();
}

KernelCandidates fftCandidates(const KernelRequest& request, const CudaTarget& target) {
  if (!suitsStockham(request.group)) return {};
  const Value anchor = request.group.anchor;
  const Shape& shape = anchor->shape();
  const auto fits = [&](int64_t lines) {
    return 4 * planeFor(anchor, lines) * bytesOf(anchor->dtype()) <= sharedBytesLimit(target);
  };
  if (!fits(1)) return {};
  // Enough lines for a few warps' butterflies, and for columns to fill a sector, but not so many
  // that multiprocessors are left without a block.
  const int64_t length = upperBound(shape[1]);
  const int64_t all = upperBound(shape[0] * shape[2]);
  int64_t lines = 1;
  while (2 * lines <= all && fits(2 * lines) &&
         (lines < std::min<int64_t>(upperBound(shape[2]), 4) ||
          (lines * length < 1024 && all / lines >= 2 * target.multiprocessors))) {
    lines *= 2;
  }
  const int64_t warps = std::min<int64_t>(tilesIn(lines * length, 4 * kWarpThreads), 8);
  return {{.config = {{{"lines", {lines}}, {"threads", {warps * kWarpThreads}}}}}};
}

void lowerFFT(Lowering& lowering, const Config& config, const CudaTarget& /*target*/) {
  kernel::Builder& b = lowering.b;
  const Value anchor = lowering.group.anchor;
  const Shape all{anchor->shape()[0], anchor->shape()[2]};
  const int64_t lines = config["lines"];
  const int64_t threads = config["threads"];
  b.launch(ceilDiv(elementCount(all), lines), static_cast<int>(threads));
  const int64_t longest = upperBound(anchor->shape()[1]);
  const int64_t plane = planeFor(anchor, lines);
  const kernel::ArrayId memory =
      b.declare("lines", kernel::Space::Shared, anchor->dtype(), 4 * plane);

  // Neighbouring threads take what lies together in global memory.
  const bool areColumns = all[1] != 1;
  StockhamTask task{.writesPairs = true};
  task.forEach = [&](Expr count, const auto& body) {
    b.loop("round", ceilDiv(count * lines, threads), [&](Expr round) {
      const Expr dealt = round * threads + b.thread();
      b.when(less(dealt, count * lines), [&] {
        const Expr item = b.bind("item", dealt, count * lines);
        const Coordinates at =
            unflatten(item, areColumns ? Shape{count, lines} : Shape{lines, count});
        body(b.bind("line", at[areColumns ? 1 : 0], lines),
             b.bind("index", at[areColumns ? 0 : 1], count));
      });
    });
    b.barrier();
  };
  task.addressOf = [&](Expr half, int part, Expr line, Expr position) {
    const Expr index = areColumns ? position * lines + line : line * longest + position;
    return kernel::Address{memory, (half * 2 + part) * plane + skewed(index)};
  };
  task.locate = [&](Expr line) {
    const Expr index = b.task() * lines + line;
    return MaskedIndex{unflatten(index, all), less(index, elementCount(all))};
  };
  transformLines(lowering, task);
}

}  // namespace

const Template kFFT{"fft", fftCandidates, lowerFFT};

}  // namespace salicon::cuda
