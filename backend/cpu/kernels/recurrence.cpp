// A recurrent layer on the CPU. A tile of accumulators holds all the gates of a vector of units for
// a few sequences, so the cell runs on them at once.
#include "backend/common/signal/recurrent_cell.h"
#include "backend/cpu/kernels/runs.h"
#include "backend/cpu/kernels/templates.h"

namespace salicon::cpu {
namespace {

using kernel::Vector;

/// The sequences of a stepwise task, which all use its weights while those are in the cache.
constexpr int64_t kMostSequencesOfATask = 64;

class RecurrentTask {
 public:
  /// The task has `count` sequences from `first` on.
  RecurrentTask(kernel::Builder& b, const RecurrentLayer& layer, const RecurrentCell& cell,
                const Config& config, Expr first, Expr count)
      : b_(b),
        layer_(layer),
        cell_(cell),
        lanes_(static_cast<int>(config["units"])),
        rows_(config["rows"]),
        chains_(config["chains"]),
        first_(first),
        count_(count),
        products_(b.declare("products", kernel::Space::Register, layer.node->dtype(),
                            upperBound(count) * layer.op.gates * lanes_)) {}

  void start(Expr block) const {
    b_.loop("sequence", count_, [&](Expr row) { cell_.start(unitsOf(row, block)); });
  }

  void advance(Expr step, int stage, Expr block) const {
    const Expr tiles = rows_ > 1 ? floorDiv(count_, rows_) : 0;
    b_.loop("tile", tiles,
            [&](Expr tile) { multiply(step, stage, block, tile * rows_, rows_, 1); });
    b_.loop("single", rows_ > 1 ? mod(count_, rows_) : count_,
            [&](Expr row) { multiply(step, stage, block, tiles * rows_ + row, 1, chains_); });
    b_.loop("sequence", count_, [&](Expr row) {
      std::vector<Vector> products(layer_.gatesOf(stage));
      for (int gate = 0; gate < std::ssize(products); ++gate) products[gate] = productAt(row, gate);
      cell_.finish(step, stage, unitsOf(row, block), std::move(products));
    });
  }

 private:
  Units unitsOf(Expr row, Expr block) const {
    return {first_ + row, block * lanes_ + kernel::lane(lanes_), lanes_};
  }

  kernel::Ref productAt(Expr row, Expr gate) const {
    return b_.vectorAt(products_, row * layer_.op.gates + gate, lanes_);
  }

  /// Terms go to `chains` accumulators in rotation, so that no addition waits for the one before.
  void multiply(Expr step, int stage, Expr block, Expr firstRow, int64_t rows,
                int64_t chains) const {
    const int gates = layer_.gatesOf(stage);
    const DType dtype = layer_.node->dtype();
    const int64_t count = chains * rows * gates;
    const kernel::ArrayId sums = b_.declare("sums", kernel::Space::Register, dtype, count * lanes_);
    const auto sum = [&](int64_t chain, int64_t row, int gate) {
      return b_.vectorAt(sums, (chain * rows + row) * gates + gate, lanes_);
    };
    const auto accumulate = [&](int64_t chain, Expr k) {
      std::vector<Vector> weights(gates);
      for (int gate = 0; gate < gates; ++gate) {
        weights[gate] = cell_.weights(layer_.firstGateOf(stage) + gate, unitsOf(0, block).unit, k,
                                      lanes_, always());
      }
      for (int64_t row = 0; row < rows; ++row) {
        const Vector left = cell_.left(step, stage, first_ + firstRow + row, k, lanes_, always());
        for (int gate = 0; gate < gates; ++gate) {
          sum(chain, row, gate) = fma(left, weights[gate], sum(chain, row, gate));
        }
      }
    };
    b_.unroll("sum", count, [&](Expr each) { b_.vectorAt(sums, each, lanes_) = 0.0; });
    b_.loop("k", layer_.size / chains, [&](Expr round) {
      for (int64_t chain = 0; chain < chains; ++chain) accumulate(chain, round * chains + chain);
    });
    for (int64_t k = layer_.size / chains * chains; k < layer_.size; ++k) accumulate(k % chains, k);
    for (int64_t row = 0; row < rows; ++row) {
      for (int gate = 0; gate < gates; ++gate) {
        Vector total = sum(0, row, gate);
        for (int64_t chain = 1; chain < chains; ++chain) total = total + sum(chain, row, gate);
        productAt(firstRow + row, gate) = total;
      }
    }
  }

  kernel::Builder& b_;
  const RecurrentLayer& layer_;
  const RecurrentCell& cell_;
  int lanes_;
  int64_t rows_;
  int64_t chains_;
  Expr first_;
  Expr count_;
  kernel::ArrayId products_;
};

int64_t lanesOfUnits(const RecurrentLayer& layer, const CpuTarget& target) {
  return lanesFor(target, layer.size) * 4 / bytesOf(layer.node->dtype());
}

/// Of a tile. It is a power of two, and so divides that of any processor with longer vectors.
int64_t unitsAtOnce(const RecurrentLayer& layer, const CpuTarget& target) {
  const int64_t lanes = lanesOfUnits(layer, target);
  return layer.gatesOf(0) <= 2 && layer.size >= 2 * lanes ? 2 * lanes : lanes;
}

KernelCandidates recurrenceCandidates(const KernelRequest& request, const CpuTarget& target) {
  const std::optional<RecurrentLayer> layer = RecurrentLayer::of(request.group);
  if (!layer) return {};
  const int bytes = bytesOf(layer->node->dtype());
  const int64_t units = unitsAtOnce(*layer, target);
  const Panel panel{unitsAtOnce(*layer, target.fleetOrSelf().back())};
  const int64_t registersOfARow = layer->gatesOf(0) * units / lanesOfUnits(*layer, target);
  const int64_t mostRows = target.vectorRegisters * 3 / 4 / registersOfARow;
  const int64_t rows =
      std::min<int64_t>({mostRows >= 8 ? 8 : 4, mostRows, upperBound(layer->batch)});

  // Threads take about a microsecond to meet, so a short step is not worth sharing. Nor is one of
  // two directions, which have a thread and its cache each.
  const int64_t weightBytes = layer->weightCount() * bytes;
  const bool prefersWhole =
      weightBytes <= (256 << 10) || (layer->directions > 1 && upperBound(layer->batch) <= rows &&
                                     weightBytes <= 2 * target.cacheBytes);
  KernelCandidates candidates;
  for (const bool isStepwise : {false, true}) {
    candidates.push_back(
        {.config = {{{"stepwise", {isStepwise}},
                     {"units", {units}},
                     {"rows", {rows}},
                     {"chains", {tilesIn(8, registersOfARow)}}}},
         .needs = layer->needs(panel, isStepwise, tilesIn(layer->size, units) * units),
         .utilization = isStepwise == prefersWhole ? 0.5 : 1});
  }
  return candidates;
}

void lowerRecurrence(Lowering& lowering, const Config& config, const CpuTarget& /*target*/) {
  kernel::Builder& b = lowering.b;
  const RecurrentLayer layer = RecurrentLayer::of(lowering.group).value();
  const int64_t blocks = tilesIn(layer.size, config["units"]);
  const int64_t width = blocks * config["units"];
  const bool isStepwise = config["stepwise"] != 0;
  const int64_t sequences =
      isStepwise ? kMostSequencesOfATask / config["rows"] * config["rows"] : config["rows"];
  const Shape grid{isStepwise ? blocks : 1, ceilDiv(layer.batch, sequences)};

  const auto build = [&](int direction, Expr index) {
    const Coordinates at = unflatten(index, grid);
    const Expr first = at[1] * sequences;
    const int64_t most = std::min(sequences, upperBound(layer.batch));
    const Expr count = min(most, layer.batch - first);
    if (isStepwise) {
      const RecurrentCell cell(lowering, layer, direction, width);
      const RecurrentTask task(b, layer, cell, config, first, count);
      return cell.forEachPhase([&] { task.start(at[0]); },
                               [&](Expr step, int stage) { task.advance(step, stage, at[0]); });
    }
    const kernel::ArrayId states = b.declare("states", kernel::Space::Register, layer.node->dtype(),
                                             most * layer.slots() * width);
    const RecurrentCell cell(lowering, layer, direction, width, states, first);
    const RecurrentTask task(b, layer, cell, config, first, count);
    cell.forEachPhase([&] { b.loop("block", blocks, [&](Expr block) { task.start(block); }); },
                      [&](Expr step, int stage) {
                        // Every other step goes backwards, and so starts on the weights that are
                        // still cached.
                        b.loop("block", blocks, [&](Expr i) {
                          const Expr block = select(mod(step, 2), blocks - 1 - i, i);
                          task.advance(step, stage, b.bind("turned", block, blocks));
                        });
                      });
  };
  std::vector<Mapping> directions(layer.directions);
  for (int direction = 0; direction < layer.directions; ++direction) {
    directions[direction] = {elementCount(grid), [=](Expr index) { build(direction, index); }};
  }
  launchAll(b, directions, 1);
}

}  // namespace

const Template kRecurrence{"recurrence", recurrenceCandidates, lowerRecurrence};

}  // namespace salicon::cpu
