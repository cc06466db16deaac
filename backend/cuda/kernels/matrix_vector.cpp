// A few rows times a matrix of weights, as in decoding. Memory bounds it, so each weight is read
// once, straight into registers, with many loads in flight. A team of threads shares out K
// of a few columns, for which it reads the rows only once.
#include <algorithm>

#include "backend/cuda/kernels/templates.h"
#include "backend/cuda/tile/per_thread.h"
#include "backend/cuda/tile/team.h"

namespace salicon::cuda {
namespace {

using kernel::Builder;
using kernel::Vector;

constexpr int64_t kMaxRows = 3;
constexpr int kMaxColumns = 4;
constexpr int kLargestTeamAlongK = 256;
/// The weights that a thread asks for before it waits for the first.
constexpr int64_t kWeightsInFlight = 64;
/// The threads that keep a multiprocessor's share of the memory busy.
constexpr int64_t kWantedThreads = 512;

class MatrixVector {
 public:
  MatrixVector(Lowering& lowering, const Matmul& matmul, int64_t mostRows, const CudaTarget& target)
      : lowering_(lowering),
        b_(lowering.b),
        matmul_(matmul),
        rows_(mostRows),
        lanes_(lanesFor(lowering, matmul.k())) {
    const int64_t vectors = matmul.k().bounds().max / lanes_;
    const int64_t wanted = kWantedThreads * target.multiprocessors;
    const auto grid = [&] { return Shape{matmul.batches(), ceilDiv(matmul.n(), columns_)}; };
    const auto allThreads = [&] { return elementCount(grid()).bounds().max * team_.size; };
    const auto growTeam = [&](int64_t leastIterations) {
      while (team_.size < kLargestTeamAlongK && vectors >= 2 * team_.size * leastIterations &&
             allThreads() < wanted) {
        team_.size *= 2;
      }
    };
    while (team_.size < kWarpThreads && vectors >= 2 * team_.size) team_.size *= 2;
    // The rows are wider than quantised weights, so reading them again would cost the most.
    if (matmul.rhsNeeds().isComputed) growTeam(1);
    while (columns_ > 1 && allThreads() < wanted) columns_ /= 2;
    growTeam(2);

    const Expr teams = elementCount(grid());
    threads_ = blockThreadsFor(team_, teams, target);
    b_.launch(ceilDiv(teams, threads_ / team_.size), threads_);
    const Expr index = b_.task() * (threads_ / team_.size) + team_.index(b_.thread());
    // A team past the end repeats the last one's reads, which costs less than masking them.
    const Coordinates at = unflatten(b_.bind("team", min(index, teams - 1), teams), grid());
    batch_ = at[0];
    firstColumn_ = at[1] * columns_;
    writes_ = both(less(index, teams), less(team_.member(b_.thread()), 1));
    accumulators_ =
        declareFilled(b_, "accumulators", Scalar::of(matmul.accumulator(), 0), rows_ * columns_);
  }

  void build() {
    const Expr tripCount = ceilDiv(matmul_.k(), team_.size * lanes_);
    const int64_t unrolled = std::clamp<int64_t>(kWeightsInFlight / (lanes_ * columns_), 1,
                                                 std::min<int64_t>(tripCount.bounds().max, 8));
    const Expr rounds = floorDiv(tripCount, unrolled);
    b_.loop("round", rounds, [&](Expr round) {
      b_.unroll("iteration", unrolled,
                [&](Expr iteration) { accumulate(round * unrolled + iteration); });
    });
    b_.loopNest("rest", {mod(tripCount, unrolled)}, unrolled, [&](const Coordinates& iteration) {
      accumulate(rounds * unrolled + iteration[0]);
    });

    for (int64_t row = 0; row < rows_; ++row) {
      const Vector totals =
          team_.reduce(b_, Opcode::Add, b_.vectorAt(accumulators_, row, columns_), threads_);
      b_.when(writes_, [&] {
        const Expr columns = firstColumn_ + kernel::lane(columns_);
        lowering_.writer.write(matmul_.ofResult(batch_, row, columns, columns_), totals);
      });
    }
  }

 private:
  Vector read(Value operand, const MaskedIndex& maskedIndex) {
    return cast(lowering_.reader.readOr(operand, maskedIndex, 0), matmul_.accumulator());
  }

  void accumulate(Expr iteration) {
    const Expr k =
        (iteration * team_.size + team_.member(b_.thread())) * lanes_ + kernel::lane(lanes_);
    std::vector<Vector> rows;
    rows.reserve(rows_);
    for (int64_t row = 0; row < rows_; ++row) {
      rows.push_back(read(matmul_.lhs(), matmul_.ofLhs(batch_, row, k, lanes_)));
    }
    b_.unroll("column", columns_, [&](Expr column) {
      const Expr inside = min(firstColumn_ + column, matmul_.n() - 1);
      MaskedIndex maskedIndex = matmul_.ofRhs(batch_, k, inside, lanes_);
      maskedIndex.mask = less(k, matmul_.k());
      const Vector weights = read(matmul_.rhs(), maskedIndex);
      for (int64_t row = 0; row < rows_; ++row) {
        const kernel::Ref accumulator = b_.vectorAt(accumulators_, row * columns_ + column, 1);
        Vector sum = accumulator;
        for (int lane = 0; lane < lanes_; ++lane) {
          const Vector x = extract(rows[row], lane);
          sum = fma(x, extract(weights, lane), sum);
        }
        accumulator = sum;
      }
    });
  }

  Lowering& lowering_;
  Builder& b_;
  const Matmul& matmul_;
  int64_t rows_;
  int lanes_;
  int columns_ = kMaxColumns;
  Team team_;
  int threads_;
  Expr batch_;
  Expr firstColumn_;
  Expr writes_;
  kernel::ArrayId accumulators_;
};

KernelCandidates matrixVectorCandidates(const KernelRequest& request,
                                        const CudaTarget& /*target*/) {
  // It reads the weights however they were packed for the group's selection.
  const std::optional<Matmul> matmul = request.launch ? Matmul::of(request.group) : std::nullopt;
  if (!matmul) return {};
  // Only weights are packed with K innermost, and then not in the register tiles' panels.
  const OperandNeeds packed = matmul->rhsNeeds();
  const bool isAlongK =
      (matmul->rhs()->foldable || packed.isComputed) && (!packed.panel || packed.panel->k > 1);
  if (!isAlongK || matmul->parts().isBatchInnermost() || matmul->parts().n.empty() ||
      matmul->k().bounds().min < kWarpThreads) {
    return {};
  }
  const auto [least, most] = matmul->m().bounds();
  if (most <= kMaxRows) return {{.config = {{{"rows", {most}}}}}};
  if (least > 1) return {};
  return {{.config = {{{"rows", {1}}}}, .guard = equal(matmul->m(), 1)}};
}

void lowerMatrixVector(Lowering& lowering, const Config& config, const CudaTarget& target) {
  const Matmul matmul(lowering.group.anchor);
  MatrixVector(lowering, matmul, config["rows"], target).build();
}

}  // namespace

const Template kMatrixVector{"matrix_vector", matrixVectorCandidates, lowerMatrixVector};

}  // namespace salicon::cuda
