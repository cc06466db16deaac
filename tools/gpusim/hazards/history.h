// The latest accesses to each byte of a page of memory, against which a new one is checked.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <span>
#include <vector>

#include "tools/gpusim/state/stamp.h"

namespace salicon::gpusim {

struct History {
  Stamp write;
  /// Reads that nothing orders. Two are enough, for a writer can be only one of their threads.
  std::array<Stamp, 2> reads;

  void addRead(const Viewpoint& view, uint32_t lane, Scope scope) {
    reads[view.follows(reads[0], lane) ? 0 : 1] = view.stamp(lane, scope);
  }
};

/// Bytes share a History for as long as every access takes all of them or none. So the record is
/// exact to the byte, and yet most accesses need one entry.
class HistoryPage {
 public:
  static constexpr uint32_t kBytes = 1024;

  size_t size() const { return entries_.size(); }

  /// The range lies within one page, and only the low bits of its offset matter.
  std::span<History> of(uint64_t offset, uint32_t bytes) {
    const int shift = std::countr_zero(offset | bytes);
    if (shift < shift_) split(shift);
    return {&entries_[offset % kBytes >> shift_], bytes >> shift_};
  }

 private:
  [[gnu::noinline]] void split(int shift) {
    std::vector<History> finer(kBytes >> shift);
    for (size_t index = 0; !entries_.empty() && index < finer.size(); ++index) {
      finer[index] = entries_[index >> (shift_ - shift)];
    }
    entries_ = std::move(finer);
    shift_ = shift;
  }

  int shift_ = std::countr_zero(kBytes);
  std::vector<History> entries_;
};

}  // namespace salicon::gpusim
