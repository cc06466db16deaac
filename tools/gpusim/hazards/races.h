// The check for data races, which shared and global memory have in common.
#pragma once

#include <cstring>

#include "tools/gpusim/hazards/history.h"
#include "tools/gpusim/state/access.h"

namespace salicon::gpusim {

/// Checks the lanes of one access against their bytes' histories, and adds them there.
class RaceCheck {
 public:
  RaceCheck(Warp& warp, const Access& access, Space space, const Viewpoint& view)
      : warp_(warp), access_(access), space_(space), view_(view) {}

  void check(uint32_t lane, std::byte* bytes, std::span<History> histories) const {
    const Scope scope = access_.instruction.scope;
    if (access_.direction == Access::Read) {
      for (History& history : histories) {
        if (!view_.follows(history.write, lane)) examine(lane, history.write, "write");
        if (access_.instruction.isNonCoherent) checkNeverWritten(lane, history.write);
        history.addRead(view_, lane, scope);
      }
      return;
    }
    for (History& history : histories) {
      // Threads that write the same value leave it there, in whichever order they come.
      if (!view_.follows(history.write, lane) && !storesWhatIsThere(lane, bytes)) {
        examine(lane, history.write, "write");
      }
      for (const Stamp read : history.reads) {
        if (!view_.follows(read, lane)) examine(lane, read, "read");
      }
      history = {view_.stamp(lane, scope)};
    }
    // The value must be there as soon as its stamp is, for the next writer to compare with.
    store(lane, bytes);
  }

 private:
  /// Reports a race with an access that no barrier orders, unless atomics make it none.
  void examine(uint32_t lane, Stamp other, const char* what) const;
  void checkNeverWritten(uint32_t lane, Stamp write) const;
  bool storesWhatIsThere(uint32_t lane, const std::byte* bytes) const;

  void store(uint32_t lane, std::byte* bytes) const {
    const std::span<const RowIndex> rows = access_.stored;
    if (access_.bytes == rows.size() * sizeof(uint32_t)) {
      for (const RowIndex row : rows) {
        std::memcpy(bytes, &warp_.rows[row][lane], sizeof(uint32_t));
        bytes += sizeof(uint32_t);
      }
      return;
    }
    for (const RowIndex row : rows) {
      std::memcpy(bytes, &warp_.rows[row][lane], access_.bytes / rows.size());
      bytes += access_.bytes / rows.size();
    }
  }

  Warp& warp_;
  const Access& access_;
  Space space_;
  Viewpoint view_;
};

}  // namespace salicon::gpusim
