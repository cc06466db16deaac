#include "backend/cuda/tile/staged_tile.h"

#include <algorithm>
#include <numeric>

#include "backend/cuda/tile/per_thread.h"

namespace salicon::cuda {

using kernel::Address;
using kernel::Builder;
using kernel::Vector;

// Fragment f gives place q of a quad the columns 8f + 2q and the next. This swaps f and q.
Expr columnStagedAt(Expr line, int run) {
  const Coordinates digits = unflatten(mod(line, 4 * run), Shape{run / 2, 4, 2});
  return floorDiv(line, 4 * run) * (4 * run) + digits[1] * run + digits[0] * 2 + digits[2];
}

void WarpAccumulators::addProducts(DType operandType, Expr down, Expr pair, const Vector& lhs,
                                   const Vector& rhs) const {
  for (int half = 0; half < 2; ++half) {
    const kernel::Ref accumulators = fragment(down, pair * 2 + half);
    const Vector before = accumulators;
    accumulators = matrixMultiply(operandType, lhs, extract(rhs, 2 * half, 2), before);
  }
}

kernel::Ref WarpAccumulators::fragment(Expr down, Expr across) const {
  return b->vectorAt(array, down * columnFragments() + across, kFragmentAccumulators);
}

kernel::Ref WarpAccumulators::runAt(Expr ownRow, Expr ownRun) const {
  const Expr lane = kernel::lane(run);
  const Expr index =
      floorDiv(ownRow, 2) * columnFragments() + ownRun * (run / 2) + floorDiv(lane, 2);
  return b->at({array, index * kFragmentAccumulators + mod(ownRow, 2) * 2 + mod(lane, 2)}, run);
}

Expr WarpAccumulators::rowOf(Expr thread, Expr ownRow) {
  return ownRow * 8 + floorDiv(mod(thread, kWarpThreads), 4);
}

Expr WarpAccumulators::columnsOf(Expr thread, Expr ownRun) const {
  return (ownRun * 4 + mod(thread, 4)) * run + kernel::lane(run);
}

void WarpAccumulators::write(
    Writer& writer, const std::function<MaskedIndex(Expr ownRow, Expr columns)>& place) const {
  // A few runs at a time, so that the epilogue's loads wait together. Those of a column are
  // neighbours, and share its bias.
  constexpr int kElementsTogether = 32;
  const int64_t runs = ownRuns() * ownRows();
  const int64_t together = std::gcd<int64_t>(runs, std::min(kElementsTogether / run, 8));
  b->unroll("i", runs / together, [&](Expr i) {
    std::vector<std::function<void()>> stores;
    for (int64_t j = 0; j < together; ++j) {
      const Coordinates at = unflatten(i * together + j, Shape{ownRuns(), ownRows()});
      stores.push_back(
          writer.compute(place(at[1], columnsOf(b->thread(), at[0])), runAt(at[1], at[0])));
    }
    for (const auto& store : stores) store();
  });
}

namespace {

Expr exclusiveOr(Expr lhs, Expr rhs, int64_t below) {
  Expr result = 0;
  for (int64_t bit = 1; bit < below; bit *= 2)
    result = result + mod(floorDiv(lhs, bit) + floorDiv(rhs, bit), 2) * bit;
  return result;
}

}  // namespace

// The banks hold eight chunks, so the same chunk of eight lines would meet in them `group` times.
// Rotating each group of chunks, by one more for each time round the banks, keeps them apart.
Address StagedTile::chunkAt(Expr step, Expr line, Expr chunk) const {
  const int64_t group = std::gcd<int64_t>(layout_.chunks, 8);
  if (layout_.hasHardwareSwizzle) {
    const Expr slab = mod(step, layout_.stages) * (layout_.chunks / group) + floorDiv(chunk, group);
    const Expr place = exclusiveOr(chunk, floorDiv(line, 8 / group), group);
    return {layout_.array,
            layout_.firstWord + ((slab * layout_.lines + line) * group + place) * kChunkWords};
  }
  const Expr rotated =
      floorDiv(chunk, group) * group + mod(chunk + floorDiv(line, 8 / group), group);
  const Expr index = (mod(step, layout_.stages) * layout_.lines + line) * layout_.chunks + rotated;
  return {layout_.array, layout_.firstWord + index * kChunkWords};
}

std::function<void()> StagedTile::fetch(Expr step, const Source& source, Route route) const {
  Builder& b = lowering_.b;
  // A thread loads 16 bytes at most, so that a warp uses all of each sector that it touches.
  const std::optional<Address> sample = lowering_.reader.locate(operand_, source(0, 0, 1));
  const int widest =
      std::max(bytesOf(element_), sample ? bytesOf(b.array(sample->array).dtype) : 0);
  const int lanes = kVectorBytes / widest;
  const int parts = widest / bytesOf(element_);
  const int64_t tripCount = tilesIn(layout_.lines * layout_.chunks * parts, threads_);
  const auto deal = [=, this,
                     &b](const std::function<void(Expr iteration, Expr line, Expr part)>& body) {
    const int64_t width = layout_.chunks * parts;
    if (!route.crossesLines) return dealToThreads(b, threads_, layout_.lines, width, body);
    dealToThreads(b, threads_, width, layout_.lines,
                  [&](Expr iteration, Expr part, Expr line) { body(iteration, line, part); });
  };
  const auto put = [=, this, &b](Expr line, Expr part, const Vector& words) {
    const Expr first =
        chunkAt(step, line, floorDiv(part, parts)).offset + mod(part, parts) * words.lanes;
    b.store(Builder::run(layout_.array, first, words.lanes),
            route.roundsToTF32
                ? b.define(kernel::Intrinsic{"roundedToTF32"}, {words}, DType::U32, words.lanes)
                : words);
  };
  const auto toWords = [this](const Vector& value) {
    return reinterpret(cast(value, element_), DType::U32);
  };

  std::optional<kernel::ArrayId> held;
  bool holdsWords = true;
  deal([&](Expr iteration, Expr line, Expr part) {
    const MaskedIndex maskedIndex = source(line, part * lanes + kernel::lane(lanes), lanes);
    const std::optional<Address> from = lowering_.reader.locate(operand_, maskedIndex);
    const bool isAsStaged = from && b.array(from->array).dtype == element_;
    if (route.copiesAsynchronously && !route.roundsToTF32 && isAsStaged &&
        isAlignedRun(*from, lanes, lanes)) {
      const Address first{from->array, from->offset - kernel::lane(lanes), from->mask};
      return b.emit(kernel::AsyncCopy{chunkAt(step, line, part), first});
    }
    Vector value = from ? b.load(*from, lanes) : lowering_.reader.readOr(operand_, maskedIndex, 0);
    if (!route.holds) return put(line, part, toWords(value));
    // Converting a plain load would wait for it.
    holdsWords = !from || isAsStaged;
    if (holdsWords) value = toWords(value);
    held = b.declare("held", kernel::Space::Register, value.dtype, tripCount * value.lanes);
    b.vectorAt(*held, iteration, value.lanes) = value;
  });
  if (!held) return [] {};

  return [=, &b] {
    const auto width = static_cast<int>(b.array(*held).size / tripCount);
    deal([&](Expr iteration, Expr line, Expr part) {
      const Vector value = b.vectorAt(*held, iteration, width);
      put(line, part, holdsWords ? value : toWords(value));
    });
  };
}

Vector StagedTile::words(Expr step, Expr line, Expr first, int lanes) const {
  const Expr offset =
      chunkAt(step, line, floorDiv(first, kChunkWords)).offset + mod(first, kChunkWords);
  return lowering_.b.load(Builder::run(layout_.array, offset, lanes), lanes);
}

Vector StagedTile::leftFragment(Expr step, Expr firstLine, Expr k) const {
  const Expr thread = lowering_.b.thread();
  return lowering_.b.loadMatrices(
      chunkAt(step, firstLine + mod(thread, 16), k * 2 + mod(floorDiv(thread, 16), 2)));
}

Vector StagedTile::transposedLeftFragment(Expr step, Expr firstRow, Expr k) const {
  const Expr thread = lowering_.b.thread();
  const Expr line = k * 16 + mod(floorDiv(thread, 16), 2) * 8 + mod(thread, 8);
  return lowering_.b.loadMatrices(
      chunkAt(step, line, floorDiv(firstRow, 8) + mod(floorDiv(thread, 8), 2)), true);
}

Vector StagedTile::rightFragments(Expr step, Expr firstLine, Expr k) const {
  const Expr thread = lowering_.b.thread();
  const Expr line = firstLine + mod(floorDiv(thread, 16), 2) * 8 + mod(thread, 8);
  return lowering_.b.loadMatrices(chunkAt(step, line, k * 2 + mod(floorDiv(thread, 8), 2)));
}

Vector StagedTile::transposedRightFragments(Expr step, Expr firstLine, Expr k) const {
  const Expr thread = lowering_.b.thread();
  return lowering_.b.loadMatrices(
      chunkAt(step, firstLine + mod(thread, 16), k * 2 + mod(floorDiv(thread, 16), 2)), true);
}

}  // namespace salicon::cuda
