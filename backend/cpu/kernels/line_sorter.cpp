#include "backend/cpu/kernels/line_sorter.h"

#include "backend/cpu/kernels/runs.h"
#include "backend/cpu/kernels/set_lanes.h"

namespace salicon::cpu {
namespace {

using kernel::Space;
using kernel::Vector;

/// Room after the entries, for the rest of the widest vector.
constexpr int64_t kSpareEntries = 16;
/// Up to this many vectors, comparing all pairs costs less than a radix sort's tables.
constexpr int64_t kMostRankedVectors = 8;
constexpr int64_t kDigitValues = 256;

}  // namespace

WorkspaceNeeds LineSorter::memoryFor(DType keyType, int64_t capacity) {
  return {"entries", {DType::U64, {2 * SortEntry::wordsFor(keyType) * (capacity + kSpareEntries)}}};
}

LineSorter::LineSorter(kernel::Builder& b, const CpuTarget& target, DType keyType, int64_t capacity,
                       const TaskMemory::Place& memory)
    : b_(b),
      keyType_(keyType),
      capacity_(capacity),
      lanes_(lanesFor(target, capacity)),
      memory_(memory),
      count_(b.variable("entry_count", b.index(0, 1))),
      half_(b.variable("entry_half", b.index(0, 1))) {}

SortEntries LineSorter::half(Expr which) const {
  const int words = SortEntry::wordsFor(keyType_);
  const int64_t plane = capacity_ + kSpareEntries;
  return {memory_.array, memory_.start + which * (words * plane), plane, words};
}

void LineSorter::flip(const std::function<void(const SortEntries&, const SortEntries&)>& move) {
  const Expr now = b_.bind("half", half_, 2);
  move(half(now), half(1 - now));
  half_ = b_.index(1 - now, 1);
}

void LineSorter::append(const Vector& keys, Expr first, const Vector& taken) {
  const int lanes = keys.lanes;
  const SetLanes set(taken);
  b_.when(less(0, set.count()), [&] {
    const SortEntries list = entries();
    const Expr end = count();
    // All the lanes are stored, and those that are taken then close ranks.
    list.store(b_, end + kernel::lane(lanes), SortEntry::of(keys, first + kernel::lane(lanes)));
    b_.when(less(set.count(), lanes), [&] {
      set.forEach(set.count(),
                  [&](Expr i, Expr lane) { list.store(b_, end + i, list.load(b_, end + lane)); });
    });
    count_ = b_.index(end + set.count(), 1);
  });
}

void LineSorter::sort() {
  const Expr all = count();
  const Expr isShort = lessEqual(all, kMostRankedVectors * lanes_ / SortEntry::wordsFor(keyType_));
  b_.when(isShort, [&] { sortByRanks(all); });
  b_.when(negate(isShort), [&] { sortByDigits(all); });
}

/// An entry's place is the number that precede it.
void LineSorter::sortByRanks(Expr count) {
  const kernel::ArrayId ranks = b_.declare("ranks", Space::Register, DType::I64, lanes_);
  flip([&](const SortEntries& from, const SortEntries& to) {
    b_.loop("ranked", ceilDiv(count, lanes_), [&](Expr vector) {
      const Expr first = vector * lanes_;
      const SortEntry own = from.load(b_, first + kernel::lane(lanes_), lanes_);
      const kernel::Ref rank = b_.variable("rank", b_.index(0, lanes_));
      b_.loop("rival", count, [&](Expr rival) {
        rank += cast(from.load(b_, rival, lanes_).precedes(own), DType::I64);
      });
      b_.vectorAt(ranks, 0, lanes_) = rank;
      b_.loop("placed", min(lanes_, count - first), [&](Expr i) {
        const Expr place = b_.bind("place", b_.load({ranks, i}, 1), count);
        to.store(b_, place, from.load(b_, first + i));
      });
    });
  });
}

/// A radix sort from the least significant byte. It is stable, so positions need no pass. Nor does
/// a byte that all keys share.
void LineSorter::sortByDigits(Expr count) {
  const int digits = bytesOf(keyType_);
  const kernel::ArrayId tallies =
      b_.declare("tallies", Space::Register, DType::U32, digits * kDigitValues);
  const auto tallyOf = [&](const SortEntry& entry, Expr digit) {
    const Vector shifted = entry.words[0] >> b_.index((digit + 8 - digits) * 8, 1);
    const Expr value = b_.bind("value", shifted & (kDigitValues - 1), kDigitValues);
    return b_.at({tallies, digit * kDigitValues + value}, 1);
  };
  b_.loop("cleared", digits * kDigitValues / lanes_,
          [&](Expr i) { b_.vectorAt(tallies, i, lanes_) = 0; });
  const SortEntries given = entries();
  b_.loop("tallied", count, [&](Expr i) {
    const SortEntry entry = given.load(b_, i);
    for (int digit = 0; digit < digits; ++digit) tallyOf(entry, digit) += 1;
  });

  const SortEntry any = given.load(b_, 0);
  b_.loop("digit", digits, [&](Expr digit) {
    const Expr alike = b_.bind("alike", tallyOf(any, digit), count + 1);
    b_.when(less(alike, count), [&] {
      const kernel::Ref sofar = b_.variable("sofar", b_.literal(Scalar::of(DType::U32, 0), 1));
      b_.loop("bucket", kDigitValues, [&](Expr value) {
        const kernel::Ref tally = b_.at({tallies, digit * kDigitValues + value}, 1);
        const Vector size = tally;
        tally = sofar;
        sofar += size;
      });
      flip([&](const SortEntries& from, const SortEntries& to) {
        b_.loop("moved", count, [&](Expr i) {
          const SortEntry entry = from.load(b_, i);
          const kernel::Ref next = tallyOf(entry, digit);
          const Vector place = next;
          next = place + 1;
          to.store(b_, b_.bind("place", place, count), entry);
        });
      });
    });
  });
}

}  // namespace salicon::cpu
