// An FFT on the CPU. Each lane of a vector has a line of its own, so no pass moves a value between
// lanes, and every radix and length fills them alike.
#include "backend/common/signal/stockham.h"
#include "backend/cpu/kernels/runs.h"
#include "backend/cpu/kernels/templates.h"

namespace salicon::cpu {
namespace {

KernelCandidates fftCandidates(const KernelRequest& request, const CpuTarget& /*target*/) {
  return KernelCandidates(suitsStockham(request.group) ? 1 : 0);
}

void lowerFFT(Lowering& lowering, const Config& /*config*/, const CpuTarget& target) {
  constexpr int64_t kFewestColumns = 8;
  kernel::Builder& b = lowering.b;
  const Value anchor = lowering.group.anchor;
  const Shape& shape = anchor->shape();
  const Runs runs({shape[0], shape[2]}, upperBound(shape[2]) >= kFewestColumns ? 1 : 2, target);
  const int lanes = runs.lanes;
  Shape grid = runs.outer;
  grid.push_back(runs.vectors());
  const auto linesOf = [&](Expr task) {
    Coordinates outer = unflatten(task, grid);
    const Expr vector = outer.back();
    outer.pop_back();
    return runs.select(outer, vector, isMultipleOf(runs.length, lanes));
  };

  const auto pairsAreNeighbours = [&](bool isWritten) {
    const auto access = [&](Expr task) {
      if (!isWritten) {
        readComplex(lowering, anchor->operands[Fourier::kSignal], linesOf(task), 0, true);
        return;
      }
      const kernel::Vector zero = b.literal(Scalar::of(anchor->dtype(), 0), lanes);
      writeComplex(lowering, linesOf(task), 0, {zero, zero}, true);
    };
    // Sorting the lanes counts as one for each join.
    return lanes > 1 &&
           countScatteredAccesses(b, {elementCount(grid), access}) <= (isWritten ? 1 : 2);
  };
  StockhamTask task{.lanes = lanes,
                    .readsPairs = pairsAreNeighbours(false),
                    .writesPairs = pairsAreNeighbours(true)};

  b.launch(elementCount(grid));
  const int64_t longest = upperBound(shape[1]);
  const kernel::ArrayId memory =
      b.declare("lines", kernel::Space::Register, anchor->dtype(), 4 * longest * lanes);
  task.forEach = [&](Expr count, const auto& body) {
    b.loop("index", count, [&](Expr index) { body(0, index); });
  };
  task.addressOf = [&](Expr half, int part, Expr /*line*/, Expr position) {
    return kernel::Builder::run(memory, ((half * longest + position) * 2 + part) * lanes, lanes);
  };
  task.locate = [&](Expr /*line*/) { return linesOf(b.task()); };
  transformLines(lowering, task);
}

}  // namespace

const Template kFFT{"fft", fftCandidates, lowerFFT};

}  // namespace salicon::cpu
