#include "tools/gpusim/state/device_memory.h"

#include <algorithm>
#include <cstring>

#include "tools/gpusim/error.h"
#include "tools/gpusim/state/kernel.h"

namespace salicon::gpusim {
namespace {

constexpr uint64_t kAlignment = 256;

// Each allocation starts in the middle of a slot of its own, so an address names its allocation.
constexpr uint64_t kFirstSlot = uint64_t{1} << 53;
constexpr uint64_t kSlotBytes = uint64_t{1} << 38;

void discard(Allocation& allocation) {
  allocation.storage.reset();
  allocation.written = WrittenBytes();
}

}  // namespace

Storage allocateStorage(uint64_t bytes) {
  const uint64_t padded = roundUp(std::max<uint64_t>(bytes, 1), kAlignment);
  Storage storage(static_cast<std::byte*>(
      bytes <= kSlotBytes / 2 ? std::aligned_alloc(kAlignment, padded) : nullptr));
  if (!storage) fail(CUDA_ERROR_OUT_OF_MEMORY, "the host has no room for {} bytes", bytes);
  std::memset(storage.get(), kPoison, padded);
  return storage;
}

uint64_t DeviceMemory::allocate(Allocation::Kind kind, uint64_t bytes) {
  Storage storage = allocateStorage(bytes);
  WrittenBytes written(bytes);
  if (kind != Allocation::Device) written.set(0, bytes, true);
  if (kind == Allocation::PinnedHost) {
    const auto address = reinterpret_cast<uint64_t>(storage.get());
    pinned_[address] = {kind, address, bytes, std::move(storage), std::move(written)};
    return address;
  }
  const uint64_t address = kFirstSlot + slots_.size() * kSlotBytes + kSlotBytes / 2;
  slots_.push_back({kind, address, bytes, std::move(storage), std::move(written)});
  deviceBytesInUse_ += bytes;
  return address;
}

void DeviceMemory::free(Allocation::Kind kind, uint64_t address) {
  const Allocation* allocation = nearest(address);
  if (!allocation || !allocation->storage || allocation->address != address ||
      allocation->kind != kind) {
    fail(CUDA_ERROR_INVALID_VALUE, "{:#x} is not for this call to free: it is {}", address,
         describe(address));
  }
  if (kind == Allocation::PinnedHost) {
    pinned_.erase(address);
  } else {
    deviceBytesInUse_ -= allocation->bytes;
    discard(slots_[(address - kFirstSlot) / kSlotBytes]);
  }
}

void DeviceMemory::freeAll() {
  for (Allocation& allocation : slots_) discard(allocation);
  pinned_.clear();
  deviceBytesInUse_ = 0;
}

const Allocation* DeviceMemory::nearest(uint64_t address) const {
  if (address >= kFirstSlot) {
    const uint64_t slot = (address - kFirstSlot) / kSlotBytes;
    return slot < slots_.size() ? &slots_[slot] : nullptr;
  }
  const auto after = pinned_.upper_bound(address);
  return after == pinned_.begin() ? nullptr : &std::prev(after)->second;
}

const Allocation& DeviceMemory::holderOf(uint64_t address, uint64_t bytes) const {
  const Allocation* allocation = nearest(address);
  if (!allocation || !allocation->holds(address, bytes)) {
    fail(CUDA_ERROR_INVALID_VALUE, "{} bytes at {:#x} are out of bounds: the address is {}", bytes,
         address, describe(address));
  }
  return *allocation;
}

std::byte* DeviceMemory::hostRange(uint64_t address, uint64_t bytes) const {
  const Allocation& allocation = holderOf(address, bytes);
  return allocation.storage.get() + (address - allocation.address);
}

std::string DeviceMemory::describe(uint64_t address) const {
  const Allocation* allocation = nearest(address);
  if (!allocation) return "near no allocation (a null or host pointer?)";
  constexpr const char* kKinds[] = {"allocation", "pinned host allocation", "module variable"};
  return fmt::format("at offset {} of the {}{}-byte {} at {:#x}",
                     static_cast<int64_t>(address - allocation->address),
                     allocation->storage ? "" : "freed ", allocation->bytes,
                     kKinds[allocation->kind], allocation->address);
}

}  // namespace salicon::gpusim
