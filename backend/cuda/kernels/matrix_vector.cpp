// A few rows times a matrix of weights, as in decoding.
//
// Its stages are the norms of its rows, for which each block first sums the statistics, and other
// matmuls of the same rows. A gate's is done by the same threads, and any other by blocks of its
// own.
#include <algorithm>
#include <deque>
#include <ranges>
#include <set>

#include "backend/cuda/kernels/templates.h"
#include "backend/cuda/tile/block_row.h"
#include "backend/cuda/tile/column_teams.h"

namespace salicon::cuda {
namespace {

constexpr int64_t kMaxRows = 3;
/// A decoder's rows are its slots, and it has no other way to save its launches.
constexpr int64_t kMaxDecodedRows = 8;

/// The nodes that some of a group's results are computed from, with the last matmul as the anchor.
Group partOf(const Group& group, std::span<const Value> results) {
  Group part{.results = {results.begin(), results.end()}};
  std::set<Value> needed(results.begin(), results.end());
  for (Value node : group.nodes | std::views::reverse) {
    if (!needed.contains(node)) continue;
    needed.insert(node->operands.begin(), node->operands.end());
    part.nodes.insert(part.nodes.begin(), node);
    if (!part.anchor && node->as<Contract>()) part.anchor = node;
  }
  return part;
}

class MatrixVector {
 public:
  MatrixVector(Lowering& lowering, int64_t mostRows)
      : lowering_(lowering), b_(lowering.b), matmul_(lowering.group.anchor), rows_(mostRows) {}

  void build(const CudaTarget& target) {
    const Group& group = lowering_.group;
    std::deque<ColumnTeams> parts;
    parts.emplace_back(lowering_, partOf(group, group.epilogueResults()), rows_, target);
    std::vector<Value> storedRows;
    for (const Value& result : group.stageResults()) {
      if (Group part = partOf(group, {&result, 1}); part.anchor) {
        parts.emplace_back(lowering_, std::move(part), rows_, target);
      } else {
        storedRows.push_back(result);
      }
    }
    for (const ColumnTeams& part : parts) threads_ = std::max(threads_, part.wantedThreads());

    const auto readRow = [&](int64_t row, Expr batch, Expr k, int lanes, Expr mask) {
      row_ = row;
      MaskedIndex index = matmul_.ofLhs(batch, rowAt(row), k, lanes);
      index.mask = both(mask, less(0, matmul_.m()));
      return cast(lowering_.reader.readOr(matmul_.lhs(), index, 0), matmul_.accumulator());
    };
    Expr blocks = 0;
    for (const ColumnTeams& part : parts) blocks = blocks + part.blocks(threads_);
    b_.launch(blocks, threads_);
    normalizeRows();
    for (Value result : storedRows) storeRows(result);
    for (Expr first = 0; ColumnTeams & part : parts) {
      const Expr end = first + part.blocks(threads_);
      b_.when(parts.size() == 1 ? always() : isWithin(b_.task() - first, end - first), [&] {
        part.build(b_.bind("block_of_part", b_.task() - first, end - first), threads_, readRow);
      });
      first = end;
    }
  }

 private:
  /// A row past the last repeats it, which costs less than masking it.
  Expr rowAt(int64_t row) const { return max(min(row, matmul_.m() - 1), 0); }

  void normalizeRows() {
    for (Value node : lowering_.group.nodes) {
      if (!node->asComposite<Normalization>()) continue;
      std::vector<BlockRow> rows;
      for (row_ = 0; row_ < rows_; ++row_) {
        rows.emplace_back(lowering_, node->operands[0], rowAt(row_), threads_);
        applyComposite(node, rows.back(), matmul_.k());
      }
      lowering_.reader.provide(
          node, [this, rows](const MaskedIndex& index) { return rows[row_].read(index); });
    }
  }

  void storeRows(Value result) {
    for (row_ = 0; row_ < rows_; ++row_) {
      b_.when(both(less(b_.task(), 1), less(row_, matmul_.m())),
              [&] { BlockRow(lowering_, result, rowAt(row_), threads_).store(); });
    }
  }

  Lowering& lowering_;
  kernel::Builder& b_;
  Matmul matmul_;
  int64_t rows_;
  /// The row that is being read.
  int64_t row_ = 0;
  int threads_ = 0;
};

bool suitsMatrixVector(const Matmul& matmul) {
  return !matmul.parts().isBatchInnermost() && !matmul.parts().n.empty() &&
         matmul.k().bounds().min >= kWarpThreads;
}

/// A layer of a decoder, with rows along its last axis. It packs weights that are not packed yet.
KernelCandidates decodingCandidates(const Matmul& matmul) {
  const bool isComputed = matmul.hasComputedWeights();
  const int64_t rows = matmul.m().bounds().max;
  if (rows > kMaxDecodedRows || matmul.m().bounds().min < 1 ||
      (!matmul.rhs()->foldable && !isComputed) || matmul.accumulator() != DType::F32 ||
      bytesOf(matmul.operandType()) < 2 || !matmul.parts().batch.empty() ||
      matmul.parts().k != Axes{matmul.lhsLabels().back()} ||
      !std::ranges::is_sorted(matmul.lhsLabels())) {
    return {};
  }
  std::optional<Panel> panel = matmul.sharedPanel();
  if (!panel && isComputed) panel = {1, kWarpThreads};
  if (panel && panel->k == 1) return {};
  return {{.config = {{{"rows", {rows}}}},
           .needs = {.operands = {{}, {.panel = panel, .isComputed = isComputed}},
                     .takesStages = true}}};
}

KernelCandidates matrixVectorCandidates(const KernelRequest& request,
                                        const CudaTarget& /*target*/) {
  const std::optional<Matmul> matmul = Matmul::of(request.group);
  if (!matmul || !suitsMatrixVector(*matmul)) return {};
  if (!request.launch)
    return request.decodes && !request.beside ? decodingCandidates(*matmul) : KernelCandidates();
  // It reads the weights however they were packed for the group's selection, if K is innermost.
  const OperandNeeds packed = matmul->rhsNeeds();
  if ((!matmul->rhs()->foldable && !packed.isComputed) || (packed.panel && packed.panel->k == 1))
    return {};
  const auto [least, most] = matmul->m().bounds();
  if (most <= kMaxRows) return {{.config = {{{"rows", {most}}}}}};
  if (least > 1) return {};
  return {{.config = {{{"rows", {1}}}}, .guard = equal(matmul->m(), 1)}};
}

void lowerMatrixVector(Lowering& lowering, const Config& config, const CudaTarget& target) {
  MatrixVector(lowering, config["rows"]).build(target);
}

}  // namespace

const Template kMatrixVector{"matrix_vector", matrixVectorCandidates, lowerMatrixVector};

}  // namespace salicon::cuda
