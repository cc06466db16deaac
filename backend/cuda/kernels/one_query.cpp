// Attention for a decoder's one token. Memory bounds it, so each key and each value is read once,
// straight into registers, for all the queries that share its head.
//
// Blocks split a head's keys, and in each a team of threads takes a key at a time. The last block
// to finish merges their results. Its stages are the work on the queries, and the new key and
// value, which the block that needs them appends to the cache.
#include <algorithm>
#include <bit>

#include "backend/common/online_softmax.h"
#include "backend/common/stages.h"
#include "backend/cuda/attention/shape.h"
#include "backend/cuda/kernels/templates.h"
#include "backend/cuda/tile/per_thread.h"
#include "backend/cuda/tile/team.h"
#include "backend/cuda/tile/tiling.h"

namespace salicon::cuda {
namespace {

using kernel::Address;
using kernel::ArrayId;
using kernel::Vector;

constexpr int kLanesOfARun = 4;
constexpr int64_t kFewestKeysOfABlock = 16;

/// How a row of a key or of a value lies in a team's registers.
struct RowLayout {
  explicit RowLayout(const AttentionShape& shape) {
    const auto runs = static_cast<unsigned>(std::max(shape.depth(), shape.width()) / kLanesOfARun);
    team.size = std::clamp<int>(static_cast<int>(std::bit_ceil(runs)), 8, kWarpThreads);
    runsOfAThread = tilesIn(runs, team.size);
    pitch = shape.width() + kLanesOfARun;
  }

  Team team;
  int64_t runsOfAThread = 1;
  /// Of a query's partial results in memory: its accumulators, its row max and its row sum.
  int64_t pitch = 0;
};

class OneQuery {
 public:
  OneQuery(Lowering& lowering, const Config& config)
      : lowering_(lowering),
        b_(lowering.b),
        shape_(lowering.group.anchor),
        layout_(shape_),
        rows_(shape_.rows().value()),
        threads_(static_cast<int>(config["threads"])),
        teams_(threads_ / layout_.team.size),
        splits_(config["splits"]),
        queries_(b_.declare("queries", kernel::Space::Shared, DType::F32, rows_ * shape_.depth())),
        ofTeams_(b_.declare("partial", kernel::Space::Shared, DType::F32,
                            teams_ * rows_ * layout_.pitch)) {}

  void build() {
    computeStagesOnDemand(lowering_);
    b_.launch(shape_.heads() * splits_, threads_);
    head_ = b_.bind("head", floorDiv(b_.task(), splits_), shape_.heads());
    const Expr share = mod(b_.task(), splits_);
    const IndexRange seen = keysSeenBy(shape_.node(), {0, 1});
    const Expr count = max(seen.end - seen.first, 0);
    const Expr wanted = max(min(floorDiv(count, kFewestKeysOfABlock), splits_), 1);
    const Expr shares = 1 + b_.bind("last_share", wanted - 1, splits_);
    b_.when(less(share, shares), [&] {
      fetchQueries();
      b_.when(lessEqual(shares - 1, share), [&] { append(); });
      for (Value cache : lowering_.group.stageResults()) lowering_.reader.noteStored(cache);
      b_.barrier();
      const auto startOf = [&](Expr it) {
        return b_.bind("start", min(seen.first + floorDiv(count * it, shares), shape_.keys()),
                       shape_.keys() + 1);
      };
      const Expr first = startOf(share);
      attend({first, startOf(share + 1)});
      mergeTeams([&](Expr row, Expr columns, const PartialAttention& part) {
        b_.when(less(shares, 2), [&] { write(row, columns, part); });
        b_.when(less(1, shares), [&] { put(ofBlock(share, row), columns, part); });
      });
      b_.when(less(1, shares), [&] { mergeBlocks(shares); });
    });
  }

 private:
  using Use = std::function<void(Expr row, Expr columns, const PartialAttention&)>;

  Value operand(size_t index) const { return shape_.node()->operands[index]; }
  Expr team() const { return layout_.team.index(b_.thread()); }
  Expr columnsOf(int64_t run) const {
    return (run * layout_.team.size + layout_.team.member(b_.thread())) * kLanesOfARun +
           kernel::lane(kLanesOfARun);
  }
  static Expr isBelow(Expr columns, Expr extent) {
    return less(columns - kernel::lane(kLanesOfARun), extent);
  }
  Vector filled(double value, int lanes = 1) const {
    return b_.literal(Scalar::of(DType::F32, value), lanes);
  }

  void fetchQueries() {
    const auto fetch = [&](Expr, Expr row, Expr run) {
      const Expr columns = run * kLanesOfARun + kernel::lane(kLanesOfARun);
      const Coordinates at = positionIn(operand(0), shape_.ofRow(head_, row, columns));
      b_.store({queries_, row * shape_.depth() + columns},
               lowering_.reader.read(operand(0), {at, always(), kLanesOfARun}));
    };
    dealToThreads(b_, threads_, rows_, shape_.depth() / kLanesOfARun, fetch,
                  kernel::LoopKind::Rolled);
  }

  /// Each cache starts at another warp, from the last, so that their loads wait together.
  void append() {
    for (int warps = 0; Value cache : lowering_.group.stageResults()) {
      const Value piece = cache->operands[1];
      const int axis = cache->as<Concat>()->axis;
      const auto row = std::span(piece->shape()).subspan(axis);
      const int lanes = isMultipleOf(row.back(), kLanesOfARun) ? kLanesOfARun : 1;
      const Expr runs = floorDiv(elementCount(row), lanes);
      const Expr thread = mod(b_.thread() + ++warps * kWarpThreads, threads_);
      b_.loop("iteration", ceilDiv(runs, threads_), [&](Expr iteration) {
        const Expr run = iteration * threads_ + thread;
        b_.when(less(run, runs), [&] {
          MaskedIndex index{unflatten(head_, std::span(piece->shape()).first(axis)), always(),
                            lanes};
          const Expr element = b_.bind("run", run, runs) * lanes + kernel::lane(lanes);
          index.at.emplace_back(0);
          std::ranges::copy(unflatten(element, row.subspan(1)), std::back_inserter(index.at));
          const Vector elements = lowering_.reader.read(piece, index);
          index.at[axis] = cache->operands[0]->shape()[axis];
          lowering_.writer.store(cache, index, elements);
        });
      });
    }
  }

  /// A team's partial results for one query, of which a thread has some columns.
  struct Running {
    std::vector<kernel::Ref> accumulators;
    kernel::Ref rowMax;
    kernel::Ref rowSum;
  };

  void restart() {
    running_.clear();
    for (int64_t row = 0; row < rows_; ++row) {
      Running& own = running_.emplace_back(
          Running{{}, b_.variable("row_max", filled(kHidden)), b_.variable("row_sum", filled(0))});
      for (int64_t run = 0; run < layout_.runsOfAThread; ++run)
        own.accumulators.push_back(b_.variable("accumulators", filled(0, kLanesOfARun)));
    }
  }

  /// Terms of a query's sums, which count by the exponential of their score.
  struct Terms {
    Vector score;
    std::vector<Vector> values;
    /// Without one, it is one key.
    std::optional<Vector> rowSum;
  };

  void add(const Running& own, const std::vector<Terms>& all) {
    const Vector oldMax = own.rowMax;
    Vector newMax = oldMax;
    for (const Terms& terms : all) newMax = max(newMax, terms.score);
    const Vector shift = softmaxShift(newMax);
    const Vector rescale = exp(oldMax - shift);
    own.rowMax = newMax;
    own.rowSum *= rescale;
    for (const kernel::Ref& accumulators : own.accumulators) accumulators *= rescale;
    for (const auto& [score, values, rowSum] : all) {
      const Vector weight = exp(score - shift);
      own.rowSum += rowSum ? weight * *rowSum : weight;
      for (size_t run = 0; run < values.size(); ++run)
        own.accumulators[run] = fma(weight, values[run], own.accumulators[run]);
    }
  }

  std::vector<Vector> readRow(size_t index, Expr key, Expr isKey) {
    const Value matrices = operand(index);
    std::vector<Vector> runs(layout_.runsOfAThread);
    for (int64_t run = 0; run < layout_.runsOfAThread; ++run) {
      const Coordinates at = positionIn(matrices, shape_.ofKey(head_, key, columnsOf(run)));
      const Expr mask = both(isKey, isBelow(columnsOf(run), matrices->shape().back()));
      runs[run] = lowering_.reader.readOr(matrices, {at, mask, kLanesOfARun}, 0);
    }
    return runs;
  }

  Vector scoreOf(int64_t row, Expr key, Expr isKey, const std::vector<Vector>& elements) {
    Vector products = filled(0, kLanesOfARun);
    for (int64_t run = 0; run < layout_.runsOfAThread; ++run) {
      const Address query{queries_, row * shape_.depth() + columnsOf(run),
                          isBelow(columnsOf(run), shape_.depth())};
      products = fma(b_.load(query, kLanesOfARun), elements[run], products);
    }
    Vector score = scaleAndCap(
        shape_.op(),
        layout_.team.reduce(b_, Opcode::Add, reduceLanes(Opcode::Add, products), threads_));
    for (Value mask : masksOf(shape_.node())) {
      score = applyMask(shape_.op(), score,
                        readMask(lowering_, mask, {shape_.ofRow(head_, row, key), isKey}));
    }
    return select(isKey, score, kHidden);
  }

  void attend(const IndexRange& own) {
    const int64_t keysInFlight = 4 / layout_.runsOfAThread;
    restart();
    b_.loop(
        "step", ceilDiv(own.end - own.first, teams_ * keysInFlight),
        [&](Expr step) {
          std::vector<std::vector<Terms>> terms(rows_);
          for (int64_t i = 0; i < keysInFlight; ++i) {
            const Expr key = own.first + (step * keysInFlight + i) * teams_ + team();
            const Expr isKey = less(key, own.end);
            const std::vector<Vector> elements = readRow(1, key, isKey);
            const std::vector<Vector> values = readRow(2, key, isKey);
            for (int64_t row = 0; row < rows_; ++row)
              terms[row].push_back({scoreOf(row, key, isKey, elements), values});
          }
          for (int64_t row = 0; row < rows_; ++row) add(running_[row], terms[row]);
        },
        kernel::LoopKind::Rolled);
  }

  Address ofTeam(Expr index, Expr row) const {
    return {ofTeams_, (index * rows_ + row) * layout_.pitch};
  }
  Address ofBlock(Expr share, Expr row) const {
    return {lowering_.reader.workspaces().at(0),
            ((head_ * splits_ + share) * rows_ + row) * layout_.pitch};
  }

  void put(const Address& place, Expr columns, const PartialAttention& part) {
    b_.store({place.array, place.offset + columns, isBelow(columns, shape_.width())},
             part.accumulators);
    b_.store({place.array, place.offset + shape_.width() + kernel::lane(2), isBelow(columns, 1)},
             kernel::join({part.rowMax, part.rowSum}));
  }

  PartialAttention get(const Address& place, Expr columns) {
    const Vector pair = b_.load({place.array, place.offset + shape_.width() + kernel::lane(2)}, 2);
    const Address sums{place.array, place.offset + columns, isBelow(columns, shape_.width())};
    return {b_.load(sums, kLanesOfARun), extract(pair, 0), extract(pair, 1)};
  }

  static PartialAttention merged(const std::vector<PartialAttention>& parts) {
    return mergeParts(parts, [](const Vector& it) { return exp(it); });
  }

  void mergeTeams(const Use& use) {
    for (int64_t row = 0; row < rows_; ++row) {
      const Running& own = running_[row];
      for (int64_t run = 0; run < layout_.runsOfAThread; ++run)
        put(ofTeam(team(), row), columnsOf(run), {own.accumulators[run], own.rowMax, own.rowSum});
    }
    b_.barrier();
    const auto merge = [&](Expr, Expr row, Expr run) {
      const Expr columns = run * kLanesOfARun + kernel::lane(kLanesOfARun);
      std::vector<PartialAttention> parts(teams_);
      for (int index = 0; index < teams_; ++index) parts[index] = get(ofTeam(index, row), columns);
      use(row, columns, merged(parts));
    };
    dealToThreads(b_, threads_, rows_, shape_.width() / kLanesOfARun, merge,
                  kernel::LoopKind::Rolled);
  }

  void mergeBlocks(Expr shares) {
    const Vector isLast = b_.arrive({lowering_.reader.workspaces().at(1), head_}, shares);
    b_.when(b_.holds("last", isLast), [&] {
      restart();
      b_.loop("step", ceilDiv(shares - team(), teams_), [&](Expr step) {
        for (int64_t row = 0; row < rows_; ++row) {
          Terms terms;
          for (int64_t run = 0; run < layout_.runsOfAThread; ++run) {
            const PartialAttention part = get(ofBlock(step * teams_ + team(), row), columnsOf(run));
            terms.score = part.rowMax;
            terms.values.push_back(part.accumulators);
            terms.rowSum = part.rowSum;
          }
          add(running_[row], {terms});
        }
      });
      mergeTeams(
          [&](Expr row, Expr columns, const PartialAttention& all) { write(row, columns, all); });
    });
  }

  void write(Expr row, Expr columns, PartialAttention all) {
    if (const Value sinks = sinksOf(shape_.node())) {
      const Vector sink = readBroadcast(lowering_, sinks, {shape_.ofRow(head_, row, 0)});
      all = merged({all, {filled(0, kLanesOfARun), sink, filled(1)}});
    }
    lowering_.writer.write({shape_.ofRow(head_, row, columns), always(), kLanesOfARun},
                           finishAttention(shape_.node(), all.accumulators, all.rowSum));
  }

  Lowering& lowering_;
  kernel::Builder& b_;
  AttentionShape shape_;
  RowLayout layout_;
  /// The queries of a head.
  int64_t rows_;
  int threads_;
  int teams_;
  int64_t splits_;
  ArrayId queries_;
  ArrayId ofTeams_;
  Expr head_;
  std::vector<Running> running_;
};

KernelCandidates oneQueryCandidates(const KernelRequest& request, const CudaTarget& target) {
  // With more, the arithmetic bounds it, and that is for tensor cores.
  constexpr int64_t kMostRuns = 16;
  constexpr int64_t kMostSharedBytes = 40 << 10;
  if (!request.decodes || request.launch || request.beside ||
      !isFusableAttention(request.group.anchor))
    return {};
  const AttentionShape shape(request.group.anchor);
  const RowLayout layout(shape);
  const int64_t rows = shape.rows().constant().value_or(0);
  if (shape.queries() != 1 || rows < 1 || rows * layout.runsOfAThread > kMostRuns ||
      shape.depth() % kLanesOfARun != 0 || shape.width() % kLanesOfARun != 0) {
    return {};
  }
  int64_t threads = 256;
  while (rows * (threads / layout.team.size * layout.pitch + shape.depth()) * 4 > kMostSharedBytes)
    threads /= 2;
  const int64_t heads = upperBound(shape.heads());
  const int64_t splits = std::min(tilesIn(target.multiprocessors, heads),
                                  tilesIn(upperBound(shape.keys()), kFewestKeysOfABlock));
  Needs needs = attentionNeeds(shape);
  needs.takesStages = true;
  if (splits > 1)
    needs.workspaces = splitWorkspaces({DType::F32, {shape.heads(), splits, rows, layout.pitch}});
  return {{.config = {{{"threads", {threads}}, {"splits", {splits}}}}, .needs = std::move(needs)}};
}

void lowerOneQuery(Lowering& lowering, const Config& config, const CudaTarget& /*target*/) {
  OneQuery(lowering, config).build();
}

}  // namespace

const Template kOneQuery{"one_query", oneQueryCandidates, lowerOneQuery};

}  // namespace salicon::cuda
