#include "backend/cuda/tile/column_teams.h"

#include <algorithm>

#include "backend/cuda/tile/per_thread.h"

namespace salicon::cuda {

using kernel::Vector;

namespace {

constexpr int kBitsOfAWord = 32;

std::optional<QuantizedWeights> wordsOfCodes(const Matmul& matmul) {
  const OperandNeeds needs = matmul.rhsNeeds();
  if (!needs.isComputed || !matmul.parts().batch.empty() || matmul.accumulator() != DType::F32)
    return std::nullopt;
  const std::optional<QuantizedWeights> weights = QuantizedWeights::of(matmul.rhs());
  if (!weights || weights->bits() < 4) return std::nullopt;
  // `unpackCodes` subtracts no more than a code can be.
  const int64_t zero = weights->commonZero().value_or(0);
  const int codes = kBitsOfAWord / weights->bits();
  const bool isPacked = weights->bits() == 4 || Viewed(weights->codes).source->as<Constant>();
  const bool suits = zero >= 0 && zero >> weights->bits() == 0 && isPacked &&
                     needs.panel.value().k % codes == 0 && matmul.sharesParameters(*weights, codes);
  return suits ? weights : std::nullopt;
}

}  // namespace

/// A run of one column. Each weight is `(values - zero) * scale`.
struct ColumnTeams::Weights {
  Vector values;
  std::optional<Vector> zero;
  std::optional<Vector> scale;

  void addProduct(const Vector& row, const kernel::Ref& accumulator) const {
    const Vector before = accumulator;
    const Vector first = extract(row, 0);
    Vector sum = scale ? first * extract(values, 0) : fma(first, extract(values, 0), before);
    for (int lane = 1; lane < row.lanes; ++lane) {
      const Vector x = extract(row, lane);
      sum = fma(x, extract(values, lane), sum);
    }
    if (zero) sum = fma(reduceLanes(Opcode::Add, row), *zero * -1, sum);
    accumulator = scale ? fma(sum, *scale, before) : sum;
  }
};

ColumnTeams::ColumnTeams(Lowering& lowering, Group part, int64_t mostRows, const CudaTarget& target)
    : lowering_(lowering),
      b_(lowering.b),
      part_(std::move(part)),
      writer_(b_, lowering.reader, part_),
      matmul_(part_.anchor),
      rows_(mostRows) {
  for (Value node : part_.nodes) {
    if (node->as<Contract>()) products_.push_back({node, Matmul(node), wordsOfCodes(Matmul(node))});
  }
  const auto bitsOfCodes = [](const Product& it) { return it.codes ? it.codes->bits() : 0; };
  const int bits = bitsOfCodes(products_[0]);
  const bool areWords =
      bits > 0 && std::ranges::count(products_, bits, bitsOfCodes) == std::ssize(products_);
  for (Product& product : products_) {
    if (!areWords) product.codes.reset();
  }
  lanes_ = areWords ? kBitsOfAWord / bits : lanesFor(lowering, matmul_.k());
  chooseTeams(target);
}

void ColumnTeams::chooseTeams(const CudaTarget& target) {
  constexpr int64_t kMostAccumulators = 32;
  constexpr int kLargestTeam = 256;
  constexpr int kWordsOfASector = 8;
  // The threads that keep a multiprocessor's share of the memory busy.
  constexpr int64_t kWantedThreads = 512;
  const int64_t vectors = matmul_.k().bounds().max / lanes_;
  const int64_t wanted = kWantedThreads * target.multiprocessors;
  const auto threads = [&] { return upperBound(elementCount(grid())) * team_.size; };
  // Unpacking codes takes longer than loading them, so threads that idle in the last step count.
  const int64_t enough = products_[0].codes ? wanted / 8 : wanted;
  const auto wouldIdle = [&] {
    return products_[0].codes && vectors % team_.size == 0 && vectors % (2 * team_.size) != 0;
  };
  const auto growTeam = [&](int64_t leastIterations) {
    while (team_.size < kLargestTeam && vectors >= 2 * team_.size * leastIterations &&
           threads() < wanted && !wouldIdle()) {
      team_.size *= 2;
    }
  };
  columns_ = products_[0].codes ? 8 : 4;
  while (columns_ > 1 && rows_ * columns_ * std::ssize(products_) > kMostAccumulators)
    columns_ /= 2;
  while (team_.size < kWarpThreads && vectors >= 2 * team_.size &&
         (team_.size < kWordsOfASector || threads() < enough || !wouldIdle())) {
    team_.size *= 2;
  }
  // The rows are wider than quantised weights, so reading them again would cost the most.
  const bool isQuantised = matmul_.rhsNeeds().isComputed;
  if (isQuantised) growTeam(1);
  while (columns_ > 1 && (threads() < enough || threads() < team_.size * target.multiprocessors))
    columns_ /= 2;
  growTeam(2);
  wantedThreads_ = blockThreadsFor(team_, elementCount(grid()), target);
}

void ColumnTeams::build(Expr block, int threads, const ReadRow& readRow) {
  constexpr int64_t kLoadsInFlight = 16;
  const Expr teams = elementCount(grid());
  const Expr index = block * (threads / team_.size) + team_.index(b_.thread());
  // A team past the end repeats the last one's reads, which costs less than masking them.
  const Coordinates at = unflatten(b_.bind("team", min(index, teams - 1), teams), grid());
  batch_ = at[0];
  firstColumn_ = at[1] * columns_;
  for (Product& product : products_) {
    product.accumulators =
        declareFilled(b_, "accumulators", Scalar::of(matmul_.accumulator(), 0), rows_ * columns_);
  }

  const Expr tripCount = ceilDiv(matmul_.k(), team_.size * lanes_);
  // A word takes fewer registers than a vector.
  const int64_t loads = kLoadsInFlight * (products_[0].codes ? 2 : 1);
  const int64_t unrolled =
      std::clamp<int64_t>(loads / std::max(columns_ * std::ssize(products_), 2 * rows_), 1,
                          std::min<int64_t>(tripCount.bounds().max, 8));
  const Expr rounds = floorDiv(tripCount, unrolled);
  b_.loop("round", rounds, [&](Expr round) {
    b_.unroll("iteration", unrolled,
              [&](Expr iteration) { accumulate(round * unrolled + iteration, readRow); });
  });
  b_.loopNest("rest", {mod(tripCount, unrolled)}, unrolled, [&](const Coordinates& iteration) {
    accumulate(rounds * unrolled + iteration[0], readRow);
  });
  const Expr writes = both(less(index, teams), less(team_.member(b_.thread()), 1));
  for (int64_t row = 0; row < rows_; ++row) write(row, threads, writes);
}

void ColumnTeams::accumulate(Expr iteration, const ReadRow& readRow) {
  const Expr first = (iteration * team_.size + team_.member(b_.thread())) * lanes_;
  const Expr isInside = less(first, matmul_.k());
  std::vector<Vector> rows(rows_);
  for (int64_t row = 0; row < rows_; ++row)
    rows[row] = readRow(row, batch_, first + kernel::lane(lanes_), lanes_, isInside);
  // Past the end the rows are 0, so any word will do, and the last costs less than a mask.
  const Expr words = floorDiv(matmul_.k(), lanes_);
  const Expr word = products_[0].codes ? min(floorDiv(first, lanes_), words - 1) : 0;
  for (const Product& product : products_) {
    b_.unroll("column", columns_, [&](Expr own) {
      const Expr column = min(firstColumn_ + own, matmul_.n() - 1);
      const Weights weights = product.codes ? unpack(product, word * lanes_, column)
                                            : read(product, first, column, isInside);
      for (int64_t row = 0; row < rows_; ++row)
        weights.addProduct(rows[row], b_.vectorAt(product.accumulators, row * columns_ + own, 1));
    });
  }
}

ColumnTeams::Weights ColumnTeams::read(const Product& product, Expr first, Expr column,
                                       Expr isInside) {
  MaskedIndex index = product.matmul.ofRhs(batch_, first + kernel::lane(lanes_), column, lanes_);
  index.mask = isInside;
  return {cast(lowering_.reader.readOr(product.matmul.rhs(), index, 0), matmul_.accumulator())};
}

ColumnTeams::Weights ColumnTeams::unpack(const Product& product, Expr first, Expr column) {
  const QuantizedWeights& codes = product.codes.value();
  const kernel::Address bytes =
      product.matmul.addressOfCodes(lowering_.reader, codes, first, column);
  const Vector word =
      reinterpret(b_.load({bytes.array, bytes.offset + kernel::lane(4)}, 4), DType::U32);
  // With the middle code taken out, what is left of a zero point cancels little.
  const int64_t middle = codes.commonZero().value_or(int64_t{1} << (codes.bits() - 1));
  Weights weights{b_.define(kernel::Intrinsic{"unpackCodes", {codes.bits(), middle}}, {word},
                            DType::F32, lanes_)};
  MaskedIndex index = product.matmul.ofRhs(0, first, column, 1);
  index.mask = always();
  if (!codes.commonZero())
    weights.zero = lowering_.reader.readOr(codes.zero, index, 0) - static_cast<double>(middle);
  weights.scale = lowering_.reader.readOr(codes.scale, index, 0);
  return weights;
}

void ColumnTeams::write(int64_t row, int threads, Expr writes) {
  std::optional<Vector> ofAnchor;
  for (const Product& product : products_) {
    const Vector totals =
        team_.reduce(b_, Opcode::Add, b_.vectorAt(product.accumulators, row, columns_), threads);
    lowering_.reader.provide(product.node, [totals](const MaskedIndex&) { return totals; });
    if (product.node == part_.anchor) ofAnchor = totals;
  }
  b_.when(writes, [&] {
    const Expr columns = firstColumn_ + kernel::lane(columns_);
    writer_.write(matmul_.ofResult(batch_, row, columns, columns_), ofAnchor);
  });
}

}  // namespace salicon::cuda
