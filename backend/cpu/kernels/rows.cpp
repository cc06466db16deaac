// Softmax and normalization on the CPU. A row is computed once into scratch, where the passes that
// follow find it. A row too long for that is computed again in each pass.
#include "backend/common/row.h"
#include "backend/cpu/kernels/runs.h"
#include "backend/cpu/kernels/templates.h"

namespace salicon::cpu {
namespace {

using kernel::Builder;
using kernel::Space;
using kernel::Vector;

/// A longer row would take too much of a thread's scratch.
constexpr int64_t kLongestHeldRow = 32 << 10;
/// A longer one is worth sharing among threads. A shorter one is mostly the combining of lanes.
constexpr int64_t kLongestRow = 1 << 20;
constexpr int64_t kShortestRow = 16;
/// A long row is summed in parts, since a sum's rounding error grows with its number of terms.
constexpr int64_t kRoundsInAPart = 64;
/// So many parts are added up in F64.
constexpr int64_t kManyParts = 32;

class ScratchRow : public Row {
 public:
  ScratchRow(Lowering& lowering, const Runs& runs, Coordinates position)
      : lowering_(lowering), b_(lowering.b), runs_(runs), position_(std::move(position)) {
    if (upperBound(runs.length) > kLongestHeldRow) return;
    row_ = b_.declare("row", Space::Register, DType::F32, upperBound(runs.vectors()) * runs.lanes);
  }

  void map(Elementwise function) override {
    pending_ = pending_ ? compose(pending_, std::move(function)) : std::move(function);
  }

  /// Vectors go to several accumulators in rotation, so that no addition waits for the one before.
  Vector reduce(Opcode combiner, const Elementwise& term) override {
    const int lanes = runs_.lanes;
    const int64_t ways = runs_.vectors().bounds().max >= 8 ? 4 : 1;
    const kernel::ArrayId accumulators =
        b_.declare("accumulators", Space::Register, DType::F32, ways * lanes);
    const auto accumulator = [&](Expr way) { return b_.vectorAt(accumulators, way, lanes); };
    const Vector identity = b_.literal(identityOf(combiner, DType::F32), lanes);
    const auto accumulate = [&](Expr way, const MaskedIndex& at) {
      const Vector x = read(at);
      if (row_ && (pending_ || !isInScratch_)) scratchAt(at) = x;
      const Vector value = select(at.mask, term(x), identity);
      accumulator(way) = kernel::compute(combiner, {accumulator(way), value});
    };
    const auto clear = [&] {
      b_.unroll("way", ways, [&](Expr way) { accumulator(way) = identity; });
    };
    const bool sumsParts = combiner == Opcode::Add &&
                           upperBound(runs_.length) >= kManyParts * kRoundsInAPart * ways * lanes;
    const DType totalType = sumsParts ? DType::F64 : DType::F32;
    const auto combineWith = [&](const Vector& earlier) {
      Vector all = accumulator(0);
      for (int64_t way = 1; way < ways; ++way)
        all = kernel::compute(combiner, {all, accumulator(way)});
      return kernel::compute(combiner, {earlier, cast(all, totalType)});
    };
    const auto takeRounds = [&](Expr first, Expr count) {
      b_.loop("round", count, [&](Expr round) {
        b_.unroll("way", ways, [&](Expr way) {
          accumulate(way, runs_.select(position_, (first + round) * ways + way, true));
        });
      });
    };
    const kernel::ArrayId ofParts = b_.declare("of_parts", Space::Register, totalType, lanes);
    kernel::Ref total = b_.vectorAt(ofParts, 0, lanes);
    total = cast(identity, totalType);
    const Expr rounds = floorDiv(runs_.length, ways * lanes);
    const Expr parts = floorDiv(rounds, kRoundsInAPart);
    b_.loop("part", parts, [&](Expr part) {
      clear();
      takeRounds(part * kRoundsInAPart, kRoundsInAPart);
      total = combineWith(total);
    });
    clear();
    takeRounds(parts * kRoundsInAPart, mod(rounds, kRoundsInAPart));
    runs_.walk(b_, position_, rounds * ways, ways,
               [&](const MaskedIndex& at) { accumulate(0, at); });
    isInScratch_ = row_.has_value();
    if (isInScratch_) pending_ = nullptr;
    return broadcast(cast(reduceLanes(combiner, combineWith(total)), DType::F32), lanes);
  }

  void write() {
    runs_.walk(b_, position_, 0, runs_.vectors(),
               [&](const MaskedIndex& at) { lowering_.writer.write(at, read(at)); });
  }

 private:
  kernel::Ref scratchAt(const MaskedIndex& at) { return b_.at({*row_, at.at.back()}, at.lanes); }

  Vector read(const MaskedIndex& at) {
    const Vector x = isInScratch_ ? scratchAt(at).load()
                                  : lowering_.reader.read(lowering_.group.anchor->operands[0], at);
    return pending_ ? pending_(x) : x;
  }

  Lowering& lowering_;
  Builder& b_;
  const Runs& runs_;
  Coordinates position_;
  std::optional<kernel::ArrayId> row_;
  bool isInScratch_ = false;
  /// The maps that the next pass applies as it reads.
  Elementwise pending_;
};

bool suitsRows(Value composite) {
  const int last = composite->rank() - 1;
  const auto* softmax = composite->asComposite<Softmax>();
  const auto* norm = composite->asComposite<Normalization>();
  const bool isAlongRows = (softmax && softmax->axis == last) || (norm && norm->axes == Axes{last});
  if (!isAlongRows) return false;
  const int64_t length = composite->shape()[last].bounds().max;
  return computeType(composite->dtype()) == DType::F32 && length >= kShortestRow &&
         length <= kLongestRow;
}

KernelCandidates rowsCandidates(const KernelRequest& request, const CpuTarget& /*target*/) {
  const Value anchor = request.group.anchor;
  if (!anchor || !suitsRows(anchor)) return {};
  return {{.needs = alongLastAxes(anchor)}};
}

void lowerRows(Lowering& lowering, const Config& /*config*/, const CpuTarget& target) {
  const Value anchor = lowering.group.anchor;
  const Runs runs(anchor->shape(), 1, target);
  const auto computeRow = [&](const Coordinates& position) {
    ScratchRow row(lowering, runs, position);
    applyComposite(anchor, row, runs.length);
    row.write();
  };
  launchAll(lowering.b,
            {overUnits(lowering.b, runs.outer, 3 * upperBound(runs.vectors()), computeRow)}, 1);
}

}  // namespace

const Template kRows{"rows", rowsCandidates, lowerRows};

}  // namespace salicon::cpu
