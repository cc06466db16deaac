// Elementwise work of a fixed shape whose sources lie in another order than its results, along axes
// too short for `transpose`: packing filters, or updating them from their gradients. A block stages
// those sources in shared memory in their own order, and computes the results in theirs.
#include <algorithm>
#include <optional>
#include <vector>

#include "backend/cuda/kernels/templates.h"
#include "backend/cuda/tile/per_thread.h"
#include "backend/cuda/tile/permutation.h"
#include "ir/graph/viewed.h"

namespace salicon::cuda {
namespace {

using kernel::Address;
using kernel::Builder;
using Side = Permutation::Side;

constexpr int kPermuteThreads = 256;
constexpr int64_t kFewestElements = 4096;
/// Of a tile of all the staged sources.
constexpr int64_t kMostTileBytes = 24 << 10;

struct Read {
  Value source = nullptr;
  Address address;
};

/// The sources about as large as the results that are read once for each, where `position` alone
/// says.
std::vector<Read> largeReads(Lowering& lowering, const Coordinates& position) {
  const kernel::Kernel trial = lowering.b.dryRun(
      [&] { lowering.reader.computeResults(lowering.group.results, {.at = position}); });
  std::vector<Address> loads;
  kernel::forEachStatement(trial.body, [&](const kernel::Statement& statement) {
    for (const Address& address : kernel::addressesOf(statement)) loads.push_back(address);
  });
  const auto followsPosition = [&](Expr expr) {
    return std::ranges::all_of(
        expr.symbols(), [&](Expr symbol) { return std::ranges::count(position, symbol) > 0; });
  };
  const int64_t results = elementCount(lowering.writer.shape()).value();
  std::vector<Read> reads;
  for (Value source : lowering.group.sources) {
    if (upperBound(elementCount(source->shape())) < results / 2) continue;
    const kernel::ArrayId array =
        lowering.reader.addressOf(source, {.at = Coordinates(source->rank())}).array;
    if (std::ranges::count(loads, array, &Address::array) != 1) continue;
    const Address& address = *std::ranges::find(loads, array, &Address::array);
    if (followsPosition(address.offset) && followsPosition(address.mask))
      reads.push_back({source, address});
  }
  return reads;
}

struct Staging {
  Coordinates position;
  /// All at the same offset.
  std::vector<Read> reads;
  Permutation permutation;
};

std::optional<Staging> stagingOf(Lowering& lowering) {
  const Shape& shape = lowering.writer.shape();
  const Coordinates position = anyPosition(shape);
  const auto sectorOf = [&](kernel::ArrayId array) {
    return kSectorBytes / bytesOf(lowering.b.array(array).dtype);
  };
  const kernel::ArrayId result =
      lowering.reader.addressOf(lowering.group.results[0], {.at = position}).array;
  const std::vector<Read> reads = largeReads(lowering, position);
  for (const Read& first : reads) {
    std::vector<Read> alike;
    int64_t bytes = 0;
    for (const Read& read : reads) {
      if (read.address.offset != first.address.offset) continue;
      alike.push_back(read);
      bytes += bytesOf(computeType(read.source->dtype()));
    }
    if (const auto permutation = Permutation::of(
            shape, lowering.writer.traversal(), position, first.address.offset,
            {sectorOf(first.address.array), sectorOf(result)}, kMostTileBytes / bytes)) {
      return Staging{position, alike, *permutation};
    }
  }
  return std::nullopt;
}

KernelCandidates permuteCandidates(const KernelRequest& request, const CudaTarget& /*target*/) {
  const Group& group = request.group;
  if (!request.launch || group.anchor || group.stageResultCount > 0) return {};
  const Value result = group.results[0];
  if (result->as<Stack>() || !isStatic(result->shape()) ||
      elementCount(result->shape()).value() < kFewestElements) {
    return {};
  }
  Lowering lowering(*request.plan, *request.launch);
  return stagingOf(lowering) ? KernelCandidates(1) : KernelCandidates();
}

void lowerPermute(Lowering& lowering, const Config& /*config*/, const CudaTarget& /*target*/) {
  Builder& b = lowering.b;
  const Staging staging = stagingOf(lowering).value();
  const Permutation& tiles = staging.permutation;
  b.launch(tiles.tiles(), kPermuteThreads);
  const auto forEachElement = [&](Side side, const auto& body) {
    dealToThreads(b, kPermuteThreads, 1, tiles.tileElements(),
                  [&](Expr, Expr, Expr index) { body(tiles.elementOf(b.task(), side, index)); });
  };

  Expr slot;
  for (const Read& read : staging.reads) {
    const DType dtype = computeType(read.source->dtype());
    const kernel::ArrayId shared =
        b.declare("tile", kernel::Space::Shared, dtype, tiles.tileElements());
    forEachElement(Side::Source, [&](const Permutation::Element& element) {
      const auto here = [&](Expr symbol) {
        return element.at[std::ranges::find(staging.position, symbol) - staging.position.begin()];
      };
      const auto& [array, offset, mask] = read.address;
      const Address address{array, substitute(offset, here), substitute(mask, here)};
      b.store({shared, element.slot}, cast(b.load(address, 1), dtype));
    });
    lowering.reader.provide(
        read.source, [&b, &slot, shared](const MaskedIndex&) { return b.load({shared, slot}, 1); });
  }
  b.barrier();
  forEachElement(Side::Result, [&](const Permutation::Element& element) {
    slot = element.slot;
    lowering.writer.write({.at = element.at}, std::nullopt);
  });
}

}  // namespace

const Template kPermute{"permute", permuteCandidates, lowerPermute};

}  // namespace salicon::cuda
