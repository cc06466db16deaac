// Softmax and normalization in one kernel. A team of threads reads a row once into its registers,
// and makes its passes there. A row too long for that is read again for each pass.
#include <algorithm>

#include "backend/common/softmax.h"
#include "backend/cuda/tile/per_thread.h"
#include "backend/cuda/tile/team.h"

namespace salicon::cuda {
namespace {

using kernel::Builder;
using kernel::Vector;

constexpr int kLargestTeam = 512;
/// The elements of a row that a thread takes by choice, and the most that it can hold.
constexpr int64_t kUsualShare = 32;
constexpr int64_t kLargestShare = 64;

/// The axes that a composite works along, if it is one that has rows.
Axes rowAxesOf(Value composite) {
  if (const auto* softmax = composite->asComposite<Softmax>()) return {softmax->axis};
  const auto* norm = composite->asComposite<Normalization>();
  return norm ? norm->axes : Axes();
}

class Rows {
 public:
  Rows(Lowering& lowering, const CudaTarget& target)
      : lowering_(lowering), b_(lowering.b), anchor_(lowering.group.anchor) {
    const auto split = anchor_->shape().begin() + rowAxesOf(anchor_).front();
    const Shape outer(anchor_->shape().begin(), split);
    inner_.assign(split, anchor_->shape().end());
    lanes_ = lanesFor(lowering, length());
    const Expr rows = elementCount(outer);

    // A team is a warp if the row is long enough, and more where a warp's share would be too large.
    const int64_t vectors = std::max<int64_t>(length().bounds().max / lanes_, 1);
    const auto tripCount = [&] { return tilesIn(vectors, team_.size); };
    while (team_.size < kWarpThreads
               ? tripCount() > 1
               : team_.size < kLargestTeam && tripCount() * lanes_ > kUsualShare) {
      team_.size *= 2;
    }
    tripCount_ = tripCount();
    threads_ = blockThreadsFor(team_, rows, target);
    b_.launch(ceilDiv(rows, threads_ / team_.size), threads_);
    const Expr row = b_.task() * (threads_ / team_.size) + team_.index(b_.thread());
    position_ = unflatten(row, outer);
    isRow_ = less(row, rows);

    if (tripCount_ * lanes_ > kLargestShare) return;
    const kernel::ArrayId held =
        b_.declare("row", kernel::Space::Register, DType::F32, tripCount_ * lanes_);
    b_.unroll("iteration", tripCount_, [&](Expr iteration) {
      b_.store(Builder::run(held, iteration * lanes_, lanes_), read(iteration));
    });
    held_ = held;
  }

  void softmax(const Softmax& op) {
    const Vector largest = combine(Opcode::Max, [](Vector x) { return x; });
    const auto shifted = [&](Vector x) { return b_.compute(Opcode::Sub, {x, largest}); };
    const auto power = [&](Vector x) { return b_.compute(Opcode::Exp, {shifted(x)}); };
    if (op.logarithm) {
      const Vector logarithm = logSumExp(b_, lanes_, [&](const auto& term) {
        return combine(Opcode::Add, [&](Vector x) { return term(shifted(x)); });
      });
      return write([&](Vector x) { return b_.compute(Opcode::Sub, {shifted(x), logarithm}); });
    }
    writeDivided(power, combine(Opcode::Add, power));
  }

  void normalize(const Normalization& op) {
    const auto mean = [&](const Term& term) {
      const Vector count = b_.cast(b_.index(length(), lanes_), DType::F32);
      return b_.compute(Opcode::Div, {combine(Opcode::Add, term), count});
    };
    std::optional<Vector> center;
    if (op.centered) center = mean([](Vector x) { return x; });
    const auto centered = [&](Vector x) {
      return center ? b_.compute(Opcode::Sub, {x, *center}) : x;
    };
    const Vector variance =
        mean([&](Vector x) { return b_.compute(Opcode::Mul, {centered(x), centered(x)}); });
    writeDivided(centered, b_.compute(Opcode::Sqrt,
                                      {b_.compute(Opcode::Add, {variance, literal(op.epsilon)})}));
  }

 private:
  /// A function of the row's elements. Where two passes compute the same from held ones, nvcc keeps
  /// the first result.
  using Term = std::function<Vector(Vector)>;

  Expr length() const { return elementCount(inner_); }
  Vector literal(double value) { return b_.literal(Scalar::of(DType::F32, value), lanes_); }

  MaskedIndex select(Expr iteration) const {
    const Expr index =
        (iteration * team_.size + team_.member(b_.thread())) * lanes_ + kernel::lane(lanes_);
    MaskedIndex maskedIndex{position_, both(isRow_, less(index, length())), lanes_};
    for (Expr coordinate : unflatten(index, inner_)) maskedIndex.at.push_back(coordinate);
    return maskedIndex;
  }

  Vector read(Expr iteration) {
    return held_ ? b_.load(Builder::run(*held_, iteration * lanes_, lanes_), lanes_)
                 : lowering_.reader.read(anchor_->operands[0], select(iteration));
  }

  void forEachIteration(const Builder::LoopBody& body) {
    if (held_) return b_.unroll("iteration", tripCount_, body);
    b_.loop("iteration", ceilDiv(length(), team_.size * lanes_), body);
  }

  /// The row's terms combined, in every lane of every member.
  Vector combine(Opcode combiner, const Term& term) {
    const Scalar identity = identityOf(combiner, DType::F32);
    const kernel::Address total{declareFilled(b_, "total", identity, 1), 0};
    forEachIteration([&](Expr iteration) {
      // The lanes divide the length, so they share the mask.
      const Expr inside = substitute(select(iteration).mask, kernel::lane(lanes_), 0);
      const Vector part =
          b_.compute(Opcode::Select,
                     {b_.condition(inside, 1), b_.combineLanes(combiner, term(read(iteration))),
                      b_.literal(identity, 1)});
      b_.store(total, b_.compute(combiner, {b_.load(total, 1), part}));
    });
    return b_.join(std::vector(lanes_, team_.combine(b_, combiner, b_.load(total, 1), threads_)));
  }

  void write(const Term& result) {
    forEachIteration([&](Expr iteration) {
      lowering_.writer.write(select(iteration), result(read(iteration)));
    });
  }

  void writeDivided(const Term& term, Vector divisor) {
    const Vector scale = b_.compute(Opcode::Div, {literal(1), divisor});
    write([&](Vector x) { return b_.compute(Opcode::Mul, {term(x), scale}); });
  }

  Lowering& lowering_;
  Builder& b_;
  Value anchor_;
  /// The shape of a row.
  Shape inner_;
  int lanes_;
  Team team_;
  int64_t tripCount_;
  int threads_;
  Coordinates position_;
  Expr isRow_;
  std::optional<kernel::ArrayId> held_;
};

}  // namespace

bool suitsRows(Value composite, const CudaTarget& target) {
  const Axes axes = rowAxesOf(composite);
  const Axes all = allAxes(composite->rank());
  if (axes.empty() || !std::equal(axes.rbegin(), axes.rend(), all.rbegin())) return false;
  // An image is channels-last, so a plane of it is no row in memory.
  if (axes.size() > 1 && composite->rank() > 3) return false;
  const auto split = composite->shape().begin() + axes.front();
  const int64_t rows = elementCount(Shape(composite->shape().begin(), split)).bounds().max;
  const int64_t length = elementCount(Shape(split, composite->shape().end())).bounds().max;
  // A few very long rows would leave most of the GPU idle for all of the work, not just the sums.
  const bool fillsGpu =
      rows >= target.multiprocessors / 4 || length <= 4 * kLargestTeam * kLargestShare;
  return computeType(composite->dtype()) == DType::F32 && length > 0 && fillsGpu;
}

void lowerRows(Lowering& lowering, const CudaTarget& target) {
  const Value anchor = lowering.group.anchor;
  Rows rows(lowering, target);
  const auto* softmax = anchor->asComposite<Softmax>();
  softmax ? rows.softmax(*softmax) : rows.normalize(*anchor->asComposite<Normalization>());
}

}  // namespace salicon::cuda
