#include "backend/cuda/tile/block_sorter.h"

#include <bit>

#include "backend/common/counts.h"
#include "backend/cuda/tile/gpus.h"

namespace salicon::cuda {
namespace {

using kernel::Ref;
using kernel::Space;
using kernel::Vector;

constexpr int kBuckets = 256;
constexpr int kBucketsPerThread = kBuckets / kWarpThreads;
/// A thread has this many loads of a list in flight.
constexpr int64_t kItemsTogether = 4;

/// The bucket that holds the last wanted entry, the entries before it and up to its end, and the
/// entries that have been gathered.
enum Slot : uint8_t { kChosenBucket, kBeforeBucket, kThroughBucket, kGathered, kSlots };

}  // namespace

BlockSorter::BlockSorter(kernel::Builder& b, int threads, DType keyType, int64_t capacity)
    : b_(b), threads_(threads), capacity_(capacity) {
  const int words = SortEntry::wordsFor(keyType);
  entries_ = {b.declare("entries", Space::Shared, DType::U64, words * capacity), 0, capacity,
              words};
  tallies_ = b.declare("tallies", Space::Shared, DType::I32, kBuckets);
  agreed_ = b.declare("agreed", Space::Shared, DType::I32, kSlots);
}

void BlockSorter::forEach(Expr count, const std::function<void(Expr)>& body) {
  b_.loop("turn", ceilDiv(count, threads_), [&](Expr turn) {
    const Expr index = turn * threads_ + b_.thread();
    b_.when(less(index, count), [&] { body(b_.bind("dealt", index, count)); });
  });
}

void BlockSorter::forEachItem(const List& list, const std::function<void(const Item&)>& body) {
  const int64_t together = std::min(kItemsTogether, tilesIn(upperBound(list.length), threads_));
  const auto visit = [&](Expr turn) {
    std::vector<Item> items;
    items.reserve(together);
    for (int64_t i = 0; i < together; ++i) {
      items.push_back(list.at((turn * together + i) * threads_ + b_.thread()));
    }
    for (const Item& item : items) body(item);
  };
  b_.loop("turn", ceilDiv(list.length, together * threads_), visit, kernel::LoopKind::Rolled);
}

Expr BlockSorter::sortFirst(const List& list, Expr wanted) {
  // What an earlier call left may still be in use.
  b_.barrier();
  Expr count = list.length;
  if (list.leavesSomeOut || upperBound(count) > capacity_) {
    count = gatherFirst(list, wanted);
  } else {
    forEach(count, [&](Expr i) { entries_.store(b_, i, list.at(i).entry); });
    b_.barrier();
  }
  sort(count);
  return count;
}

Expr BlockSorter::gatherFirst(const List& list, Expr wanted) {
  b_.store({agreed_, kGathered, less(b_.thread(), 1)}, b_.literal(Scalar::of(DType::I32, 0), 1));
  const SortEntry cutoff = findCutoff(list, wanted);
  b_.barrier();
  forEachItem(list, [&](const Item& item) {
    b_.when(b_.holds("is_among", item.takesPart & !cutoff.precedes(item.entry)), [&] {
      const Expr slot = b_.bind("slot", b_.atomicAdd({agreed_, kGathered}, 1), capacity_);
      entries_.store(b_, slot, item.entry);
    });
  });
  b_.barrier();
  return b_.bind("gathered", b_.load({agreed_, kGathered}, 1), capacity_ + 1);
}

/// A pass tallies one more byte of the entries that start as the cutoff does. The bytes that it has
/// not reached are all ones.
SortEntry BlockSorter::findCutoff(const List& list, Expr wanted) {
  const Vector zero = b_.literal(Scalar::of(DType::U64, 0), 1);
  std::vector<Ref> prefixes;
  std::vector<Ref> masks;
  for (int word = 0; word < entries_.words; ++word) {
    prefixes.push_back(b_.variable("prefix", zero));
    masks.push_back(b_.variable("settled", zero));
  }
  b_.when(less(capacity_, list.length), [&] {
    forEach(kBuckets, [&](Expr bucket) { b_.at({tallies_, bucket}, 1) = 0; });
    b_.barrier();
    const Ref before = b_.variable("before", b_.literal(Scalar::of(DType::I32, 0), 1));
    b_.loopWhile("digit", 8 * entries_.words, [&](Expr digit) {
      const Vector shift = b_.index(56 - mod(digit, 8) * 8, 1);
      forEachItem(list, [&](const Item& item) {
        const std::vector<Vector>& words = item.entry.words;
        Vector matches = item.takesPart;
        for (size_t i = 0; i < words.size(); ++i) {
          const Vector settled = words[i] & masks[i];
          matches = matches & (settled == prefixes[i]);
        }
        const Vector word = select(less(digit, 8), words.front(), words.back());
        const Expr bucket = b_.bind("bucket", (word >> shift) & (kBuckets - 1), kBuckets);
        b_.atomicAdd({tallies_, bucket, b_.holds("matches", matches)}, 1);
      });
      b_.barrier();
      b_.when(less(b_.thread(), kWarpThreads), [&] { chooseBucket(before, wanted); });
      b_.barrier();
      const Vector unit = (zero + 0x1p56) >> b_.index(mod(digit, 8) * 8, 1);
      const Vector chosen = cast(b_.load({agreed_, kChosenBucket}, 1), DType::U64);
      for (int word = 0; word < entries_.words; ++word) {
        const Vector own = select(equal(floorDiv(digit, 8), word), unit, 0);
        prefixes[word] += own * chosen;
        masks[word] += own * (kBuckets - 1);
      }
      before = b_.load({agreed_, kBeforeBucket}, 1);
      return static_cast<double>(capacity_) < b_.load({agreed_, kThroughBucket}, 1);
    });
  });
  SortEntry cutoff;
  for (int word = 0; word < entries_.words; ++word) {
    const Vector open = !masks[word].load();
    cutoff.words.push_back(prefixes[word] | open);
  }
  return cutoff;
}

/// For the first warp, which also clears the tallies.
void BlockSorter::chooseBucket(const Vector& before, Expr wanted) {
  const Expr first = b_.thread() * kBucketsPerThread;
  const Ref own = b_.vectorAt(tallies_, b_.thread(), kBucketsPerThread);
  const Vector tallies = own;
  own = 0;
  Vector total = reduceLanes(Opcode::Add, tallies);
  Vector start = before;
  for (int distance = 1; distance < kWarpThreads; distance *= 2) {
    const Vector other = shuffle(total, distance);
    start = start + select(less(0, mod(floorDiv(b_.thread(), distance), 2)), other, 0);
    total = total + other;
  }
  const Vector all = before + total;
  const Vector target = min(all, cast(b_.index(wanted, 1), DType::I32));
  for (int i = 0; i < kBucketsPerThread; ++i) {
    const Vector end = start + extract(tallies, i);
    // The first bucket stands for a list with nothing in it.
    const Vector isShort = select(less(0, first + i), start < target, 1);
    b_.when(b_.holds("is_chosen", isShort & (target <= end)), [&] {
      b_.store({agreed_, kChosenBucket}, cast(b_.index(first + i, 1), DType::I32));
      b_.store({agreed_, kBeforeBucket}, start);
      b_.store({agreed_, kThroughBucket}, end);
    });
    start = end;
  }
}

/// A bitonic network, in which a thread holds some neighbouring entries in registers. An entry's
/// partner is in the same thread, in the same warp, or else comes through shared memory. Only the
/// levels that `count` needs are run, on a power of two of entries of which the last are all ones.
void BlockSorter::sort(Expr count) {
  const int mostLevels = std::countr_zero<uint64_t>(capacity_);
  const int64_t each = std::max<int64_t>(capacity_ / threads_, 1);
  const int64_t holders = capacity_ / each;
  const Expr first = b_.thread() * each;
  Expr needed = 0;
  for (int level = 0; level < mostLevels; ++level) needed = needed + less(1 << level, count);
  const Expr levels = b_.bind("levels", needed, mostLevels + 1);
  const Vector most = b_.literal(Scalar::ofInteger(DType::U32, capacity_), 1);
  const Expr size = b_.bind("size", most >> b_.index(mostLevels - levels, 1), capacity_ + 1);
  const Expr warpTakesPart = less(first - mod(first, kWarpThreads * each), size);

  const kernel::ArrayId registers =
      b_.declare("held", Space::Register, DType::U64, entries_.words * each);
  const SortEntries held{registers, 0, each, entries_.words};
  const Vector ones = b_.literal(identityOf(Opcode::Min, DType::U64), 1);
  for (int64_t i = 0; i < each; ++i) {
    SortEntry entry = entries_.load(b_, first + i, 1, less(first + i, count));
    for (Vector& word : entry.words) word = select(less(first + i, count), word, ones);
    held.store(b_, i, entry);
  }

  const auto merge = [&](Expr level) {
    const auto descends = [&](int64_t i) {
      const Vector index = cast(b_.index(first + i, 1), DType::U32);
      return ((index >> b_.index(level + 1, 1)) & 1) == 1;
    };
    // Of two entries in different threads, each keeps the one that belongs to it.
    const auto keepOwn = [&](int64_t apart, const std::function<SortEntry(int64_t)>& partnerOf) {
      const Vector isHigher = b_.condition(less(0, mod(floorDiv(b_.thread(), apart), 2)), 1);
      const Vector wantsLater = isHigher ^ descends(0);
      for (int64_t i = 0; i < each; ++i) {
        const SortEntry own = held.load(b_, i);
        const SortEntry partner = partnerOf(i);
        held.store(b_, i, select(partner.precedes(own) ^ wantsLater, partner, own));
      }
    };
    const auto acrossWarps = [&](int64_t apart) {
      const Expr partner = b_.thread() + apart - 2 * apart * mod(floorDiv(b_.thread(), apart), 2);
      b_.barrier();
      b_.when(warpTakesPart, [&] {
        for (int64_t i = 0; i < each; ++i) {
          entries_.store(b_, i * holders + b_.thread(), held.load(b_, i));
        }
      });
      b_.barrier();
      b_.when(warpTakesPart, [&] {
        keepOwn(apart, [&](int64_t i) { return entries_.load(b_, i * holders + partner); });
      });
    };
    const auto withinWarp = [&](int64_t apart) {
      keepOwn(apart, [&](int64_t i) {
        SortEntry entry = held.load(b_, i);
        for (Vector& word : entry.words) word = shuffle(word, static_cast<int>(apart));
        return entry;
      });
    };
    const auto withinThread = [&](int64_t distance) {
      for (int64_t i = 0; i < each; ++i) {
        if ((i & distance) != 0) continue;
        const SortEntry lower = held.load(b_, i);
        const SortEntry higher = held.load(b_, i + distance);
        const Vector isReversed = higher.precedes(lower);
        const Vector swaps = isReversed ^ descends(i);
        held.store(b_, i, select(swaps, higher, lower));
        held.store(b_, i + distance, select(swaps, lower, higher));
      }
    };
    for (int step = mostLevels - 1; step >= 0; --step) {
      const int64_t distance = int64_t{1} << step;
      const Expr isDue = lessEqual(step, level);
      if (distance >= kWarpThreads * each) {
        b_.when(isDue, [&] { acrossWarps(distance / each); });
      } else {
        b_.when(both(isDue, warpTakesPart),
                [&] { distance >= each ? withinWarp(distance / each) : withinThread(distance); });
      }
    }
  };
  b_.loop("level", levels, merge, kernel::LoopKind::Rolled);

  b_.barrier();
  for (int64_t i = 0; i < each; ++i) {
    b_.when(less(first + i, count), [&] { entries_.store(b_, first + i, held.load(b_, i)); });
  }
  b_.barrier();
}

}  // namespace salicon::cuda
