#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "tools/gpusim/ptx/type.h"
#include "tools/gpusim/state/buffers.h"
#include "tools/gpusim/state/written_bytes.h"

namespace salicon::gpusim {

/// The byte that fills memory nobody has written: a NaN in every float type, and -1 as an integer.
constexpr int kPoison = 0xFF;

struct FreeStorage {
  void operator()(std::byte* bytes) const { std::free(bytes); }
};

/// Poisoned host memory, aligned as cuMemAlloc's is.
using Storage = std::unique_ptr<std::byte[], FreeStorage>;
Storage allocateStorage(uint64_t bytes);

/// Where a state space starts among generic addresses. Each window is 4 GiB. Global and constant
/// addresses are generic as they stand.
constexpr uint64_t windowOf(Space space) {
  return space < Space::Shared ? 0 : (uint64_t{1} << 52) + (static_cast<uint64_t>(space) << 32);
}

struct Allocation {
  enum Kind : uint8_t { Device, PinnedHost, ModuleVariable };

  Kind kind = Device;
  uint64_t address = 0;
  uint64_t bytes = 0;
  Storage storage;  ///< Null once freed.
  /// Changes with the storage's contents. Only device memory starts unwritten.
  mutable WrittenBytes written;
  /// From the lowest address that any finished kernel has written to the highest.
  mutable Range writtenByKernels;

  bool holds(uint64_t start, uint64_t count) const {
    return storage && count <= bytes && start - address <= bytes - count;
  }
};

/// The global address space. A device address is not a host address and is never used twice, and
/// allocations lie far apart, so that a stray pointer cannot land in live memory.
class DeviceMemory {
 public:
  uint64_t allocate(Allocation::Kind kind, uint64_t bytes);
  void free(Allocation::Kind kind, uint64_t address);
  void freeAll();
  uint64_t deviceBytesInUse() const { return deviceBytesInUse_; }
  size_t pinnedCount() const { return pinned_.size(); }

  /// The allocation, live or freed, that `address` is in or closest to; null if there is none.
  const Allocation* nearest(uint64_t address) const;

  /// The live allocation that holds all of a range, and the host memory behind it. Both throw if
  /// there is none.
  const Allocation& holderOf(uint64_t address, uint64_t bytes) const;
  std::byte* hostRange(uint64_t address, uint64_t bytes) const;

  /// Places `address` against the nearest allocation, for a message.
  std::string describe(uint64_t address) const;

 private:
  std::vector<Allocation> slots_;
  std::map<uint64_t, Allocation> pinned_;
  uint64_t deviceBytesInUse_ = 0;
};

}  // namespace salicon::gpusim
