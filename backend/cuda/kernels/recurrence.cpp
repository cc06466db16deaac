// A recurrent layer on a GPU. A team of threads shares out K for all the gates of one unit, and
// then runs its cell. Where a block's registers can hold all the weights, it runs a whole sequence.
#include "backend/common/mapping.h"
#include "backend/common/signal/recurrent_cell.h"
#include "backend/cuda/kernels/templates.h"
#include "backend/cuda/tile/per_thread.h"
#include "backend/cuda/tile/team.h"

namespace salicon::cuda {
namespace {

using kernel::Vector;

constexpr int kStepThreads = 128;
constexpr int64_t kMostSequenceThreads = 512;
/// The bytes of weights that a thread can keep beside its other values.
constexpr int64_t kMostHeldBytes = 96 * 4;
/// From so much work in a step on, tensor cores gain more than their extra launches cost.
constexpr int64_t kMostNarrowMultiplies = int64_t{1} << 27;

int lanesAlongK(const RecurrentLayer& layer) {
  int lanes = kVectorBytes / bytesOf(layer.node->dtype());
  while (layer.size % lanes != 0) lanes /= 2;
  return lanes;
}

/// One thread's part in one direction.
class RecurrentThread {
 public:
  /// The block has `rows` sequences from `first` on, and units from `firstUnit` on.
  RecurrentThread(kernel::Builder& b, const RecurrentLayer& layer, const RecurrentCell& cell,
                  const Config& config, Expr first, Expr firstUnit)
      : b_(b),
        layer_(layer),
        cell_(cell),
        team_{static_cast<int>(config["team"])},
        rows_(config["rows"]),
        threads_(static_cast<int>(config["threads"])),
        lanes_(lanesAlongK(layer)),
        rounds_(tilesIn(layer.size, int64_t{team_.size} * lanes_)),
        first_(first),
        member_(team_.member(b.thread())) {
    // A team past the end repeats the last one's reads, since all must take part in shuffles.
    const Expr unit = firstUnit + team_.index(b.thread());
    unit_ = b.bind("unit", min(unit, layer.size - 1), layer.size);
    hasCell_ = both(less(unit, layer.size),
                    both(less(member_, rows_), less(first + member_, layer.batch)));
  }

  void holdWeights() {
    const kernel::ArrayId held = b_.declare("held", kernel::Space::Register, layer_.node->dtype(),
                                            rounds_ * layer_.op.gates * lanes_);
    b_.unroll("round", rounds_, [&](Expr round) {
      for (int gate = 0; gate < layer_.op.gates; ++gate) {
        b_.vectorAt(held, round * layer_.op.gates + gate, lanes_) = weightsOf(round, gate);
      }
    });
    held_ = held;
  }

  void start() const {
    b_.when(hasCell_, [&] { cell_.start(ownUnits()); });
  }

  void advance(Expr step, int stage) const {
    const int gates = layer_.gatesOf(stage);
    const kernel::ArrayId sums =
        declareFilled(b_, "sums", Scalar::of(layer_.node->dtype(), 0), rows_ * gates);
    const auto accumulate = [&](Expr round) {
      std::vector<Vector> weights(gates);
      for (int gate = 0; gate < gates; ++gate) {
        weights[gate] = weightsOf(round, layer_.firstGateOf(stage) + gate);
      }
      const Expr k = termsOf(round);
      for (int64_t row = 0; row < rows_; ++row) {
        const Expr sequence = row == 0 ? first_ : min(first_ + row, layer_.batch - 1);
        const Vector left = cell_.left(step, stage, sequence, k, lanes_, less(k, layer_.size));
        for (int gate = 0; gate < gates; ++gate) {
          const kernel::Ref sum = b_.vectorAt(sums, row * gates + gate, 1);
          for (int lane = 0; lane < lanes_; ++lane) {
            const Vector x = extract(left, lane);
            const Vector weight = extract(weights[gate], lane);
            sum = fma(x, weight, sum);
          }
        }
      }
    };
    const bool unrolls = held_ || rounds_ * rows_ <= 8;
    b_.loop("round", rounds_, accumulate,
            unrolls ? kernel::LoopKind::Unrolled : kernel::LoopKind::Serial);

    // Each member runs the cell of one sequence.
    std::vector<Vector> own(gates);
    for (int64_t row = 0; row < rows_; ++row) {
      for (int gate = 0; gate < gates; ++gate) {
        const Vector total =
            team_.reduce(b_, Opcode::Add, b_.vectorAt(sums, row * gates + gate, 1), threads_);
        own[gate] = row == 0 ? total : select(equal(member_, row), total, own[gate]);
      }
    }
    b_.when(hasCell_, [&] { cell_.finish(step, stage, ownUnits(), own); });
  }

 private:
  Units ownUnits() const { return {rows_ == 1 ? first_ : first_ + member_, unit_}; }

  Expr termsOf(Expr round) const {
    return (round * team_.size + member_) * lanes_ + kernel::lane(lanes_);
  }

  Vector weightsOf(Expr round, int gate) const {
    if (held_) return b_.vectorAt(*held_, round * layer_.op.gates + gate, lanes_);
    return cell_.weights(gate, unit_, termsOf(round), lanes_, less(termsOf(round), layer_.size));
  }

  kernel::Builder& b_;
  const RecurrentLayer& layer_;
  const RecurrentCell& cell_;
  Team team_;
  int64_t rows_;
  int threads_;
  int lanes_;
  int64_t rounds_;
  Expr first_;
  Expr member_;
  Expr unit_;
  Expr hasCell_;
  std::optional<kernel::ArrayId> held_;
};

Config recurrenceConfig(bool isStepwise, int64_t team, int64_t rows, int64_t threads) {
  return {{{"stepwise", {isStepwise}}, {"team", {team}}, {"rows", {rows}}, {"threads", {threads}}}};
}

KernelCandidates recurrenceCandidates(const KernelRequest& request, const CudaTarget& target) {
  const std::optional<RecurrentLayer> layer = RecurrentLayer::of(request.group);
  if (!layer) return {};
  const int64_t batch = upperBound(layer->batch);
  if (layer->op.operandType != layer->node->dtype() &&
      hasTensorCoresFor(layer->op.operandType, target) &&
      batch * layer->weightCount() > kMostNarrowMultiplies) {
    return {};
  }
  const int64_t lanes = lanesAlongK(*layer);
  const int64_t vectors = layer->size / lanes;
  KernelCandidates candidates;

  int64_t team = 1;
  while (team < 4 && 2 * team <= vectors && 2 * team * layer->size <= kMostSequenceThreads)
    team *= 2;
  const int64_t held = tilesIn(vectors, team) * lanes * layer->op.gates;
  if (team * layer->size <= kMostSequenceThreads &&
      held * bytesOf(layer->node->dtype()) <= kMostHeldBytes) {
    const int64_t threads = tilesIn(team * layer->size, kWarpThreads) * kWarpThreads;
    candidates.push_back({.config = recurrenceConfig(false, team, 1, threads),
                          .needs = layer->needs(std::nullopt, false, layer->size)});
  }

  // More sequences share each weight, and larger teams shorten the step, while the GPU has room.
  const auto threadsFor = [&](int64_t rows, int64_t members) {
    return layer->directions * layer->size * members * tilesIn(batch, rows);
  };
  const int64_t wanted = int64_t{2} * kStepThreads * target.multiprocessors;
  int64_t rows = 1;
  while (rows < 8 && rows < batch && threadsFor(2 * rows, kWarpThreads) >= wanted) rows *= 2;
  team = 8;
  while (team < kWarpThreads && 2 * team <= vectors && threadsFor(rows, team) < wanted) team *= 2;
  candidates.push_back({.config = recurrenceConfig(true, team, rows, kStepThreads),
                        .needs = layer->needs(std::nullopt, true, layer->size),
                        .utilization = 0.5});
  return candidates;
}

void lowerRecurrence(Lowering& lowering, const Config& config, const CudaTarget& /*target*/) {
  kernel::Builder& b = lowering.b;
  const RecurrentLayer layer = RecurrentLayer::of(lowering.group).value();
  const bool isStepwise = config["stepwise"] != 0;
  const int64_t units = config["threads"] / config["team"];
  const Shape grid{tilesIn(layer.size, units), ceilDiv(layer.batch, config["rows"])};
  const kernel::ArrayId states =
      b.declare("states", kernel::Space::Shared, layer.node->dtype(), layer.slots() * layer.size);
  const auto build = [&](int direction, Expr block) {
    const Coordinates at = unflatten(block, grid);
    const Expr first = at[1] * config["rows"];
    const RecurrentCell cell =
        isStepwise ? RecurrentCell(lowering, layer, direction, layer.size)
                   : RecurrentCell(lowering, layer, direction, layer.size, states, first);
    RecurrentThread thread(b, layer, cell, config, first, at[0] * units);
    if (!isStepwise) thread.holdWeights();
    cell.forEachPhase([&] { thread.start(); },
                      [&](Expr step, int stage) {
                        if (!isStepwise) b.barrier();
                        thread.advance(step, stage);
                      });
  };
  std::vector<Mapping> directions(layer.directions);
  for (int direction = 0; direction < layer.directions; ++direction) {
    directions[direction] = {elementCount(grid), [=](Expr block) { build(direction, block); }};
  }
  launchAll(b, directions, static_cast<int>(config["threads"]));
}

}  // namespace

const Template kRecurrence{"recurrence", recurrenceCandidates, lowerRecurrence};

}  // namespace salicon::cuda
