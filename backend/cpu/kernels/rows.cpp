// Softmax and normalization on the CPU. A row is computed once into scratch, where the passes that
// follow find it.
#include "backend/common/softmax.h"
#include "backend/cpu/kernels/runs.h"
#include "backend/cpu/kernels/schedules.h"

namespace salicon::cpu {
namespace {

using kernel::Builder;
using kernel::Space;
using kernel::Vector;

/// A longer row would take too much of a thread's scratch. A shorter one is mostly the combining of
/// lanes.
constexpr int64_t kLongestRow = 32 << 10;
constexpr int64_t kShortestRow = 16;

class RowCode {
 public:
  RowCode(Lowering& lowering, const Runs& runs, Coordinates position)
      : lowering_(lowering),
        b_(lowering.b),
        runs_(runs),
        position_(std::move(position)),
        row_(b_.declare("row", Space::Register, DType::F32,
                        upperBound(runs.vectors()) * runs.lanes)) {}

  void softmax(const Softmax& op) {
    const Vector largest =
        combine(Opcode::Max, [&](const MaskedIndex& at) { return keep(at, read(at)); });
    const auto shifted = [&](const MaskedIndex& at) {
      return b_.compute(Opcode::Sub, {kept(at), largest});
    };
    if (op.logarithm) {
      const Vector logarithm = logSumExp(b_, runs_.lanes, [&](const auto& term) {
        return combine(Opcode::Add, [&](const MaskedIndex& at) { return term(shifted(at)); });
      });
      return write(
          [&](const MaskedIndex& at) { return b_.compute(Opcode::Sub, {shifted(at), logarithm}); });
    }
    writeScaled(combine(Opcode::Add, [&](const MaskedIndex& at) {
      return keep(at, b_.compute(Opcode::Exp, {shifted(at)}));
    }));
  }

  void normalize(const Normalization& op) {
    const Vector count = b_.cast(b_.index(runs_.length, runs_.lanes), DType::F32);
    const auto mean = [&](const Term& term) {
      return b_.compute(Opcode::Div, {combine(Opcode::Add, term), count});
    };
    std::optional<Vector> center;
    if (op.centered) center = mean([&](const MaskedIndex& at) { return keep(at, read(at)); });
    const Vector variance = mean([&](const MaskedIndex& at) {
      const Vector x = keep(at, center ? b_.compute(Opcode::Sub, {kept(at), *center}) : read(at));
      return b_.compute(Opcode::Mul, {x, x});
    });
    writeScaled(
        b_.compute(Opcode::Sqrt, {b_.compute(Opcode::Add, {variance, literal(op.epsilon)})}));
  }

 private:
  using Term = std::function<Vector(const MaskedIndex&)>;

  Vector literal(double value) { return b_.literal(Scalar::of(DType::F32, value), runs_.lanes); }
  Vector read(const MaskedIndex& at) {
    return lowering_.reader.read(lowering_.group.anchor->operands[0], at);
  }
  Vector kept(const MaskedIndex& at) { return b_.load({row_, at.at.back()}, at.lanes); }
  Vector keep(const MaskedIndex& at, Vector value) {
    b_.store({row_, at.at.back()}, value);
    return value;
  }

  /// The row's terms combined, in every lane. Several totals take turns, so that none waits for
  /// the addition before.
  Vector combine(Opcode combiner, const Term& term) {
    const int lanes = runs_.lanes;
    const int64_t ways = runs_.vectors().bounds().max >= 8 ? 4 : 1;
    const kernel::ArrayId totals = b_.declare("totals", Space::Register, DType::F32, ways * lanes);
    const auto total = [&](Expr way) { return Builder::run(totals, way * lanes, lanes); };
    const Vector identity = b_.literal(identityOf(combiner, DType::F32), lanes);
    const auto add = [&](Expr way, const MaskedIndex& at) {
      Vector value = term(at);
      if (at.mask != always())
        value = b_.compute(Opcode::Select, {b_.condition(at.mask, lanes), value, identity});
      b_.store(total(way), b_.compute(combiner, {b_.load(total(way), lanes), value}));
    };
    b_.unroll("way", ways, [&](Expr way) { b_.store(total(way), identity); });
    const Expr rounds = floorDiv(runs_.length, ways * lanes);
    b_.loop("round", rounds, [&](Expr round) {
      b_.unroll("way", ways,
                [&](Expr way) { add(way, runs_.select(position_, round * ways + way, true)); });
    });
    runs_.walk(b_, position_, rounds * ways, ways, [&](const MaskedIndex& at) { add(0, at); });

    Vector all = b_.load(total(0), lanes);
    for (int64_t way = 1; way < ways; ++way)
      all = b_.compute(combiner, {all, b_.load(total(way), lanes)});
    return b_.join(std::vector(lanes, b_.combineLanes(combiner, all)));
  }

  void write(const Term& result) {
    runs_.walk(b_, position_, 0, runs_.vectors(),
               [&](const MaskedIndex& at) { lowering_.writer.write(at, result(at)); });
  }

  void writeScaled(Vector divisor) {
    const Vector scale = b_.compute(Opcode::Div, {literal(1), divisor});
    write([&](const MaskedIndex& at) { return b_.compute(Opcode::Mul, {kept(at), scale}); });
  }

  Lowering& lowering_;
  Builder& b_;
  const Runs& runs_;
  Coordinates position_;
  kernel::ArrayId row_;
};

}  // namespace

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

void lowerRows(Lowering& lowering, const CpuTarget& target) {
  const Value anchor = lowering.group.anchor;
  const Runs runs(anchor->shape(), 1, target);
  const auto computeRow = [&](const Coordinates& position) {
    RowCode row(lowering, runs, position);
    const auto* softmax = anchor->asComposite<Softmax>();
    softmax ? row.softmax(*softmax) : row.normalize(*anchor->asComposite<Normalization>());
  };
  launchAll(lowering.b,
            {overUnits(lowering.b, runs.outer, 3 * upperBound(runs.vectors()), computeRow)}, 1);
}

}  // namespace salicon::cpu
