#pragma once

#include <bitset>
#include <cstdint>
#include <unordered_map>

namespace salicon::gpusim {

constexpr uint32_t kSectorBytes = 32;

/// A set of sectors of global memory.
class Footprint {
 public:
  void insert(uint64_t sector) {
    if (!latest_ || sector / kPageSectors != latestNumber_) {
      latestNumber_ = sector / kPageSectors;
      latest_ = &pages_[latestNumber_];
    }
    (*latest_)[sector % kPageSectors] = true;
  }

  void include(const Footprint& other) {
    for (const auto& [number, page] : other.pages_) pages_[number] |= page;
  }

  uint64_t bytes() const {
    uint64_t sectors = 0;
    for (const auto& [number, page] : pages_) sectors += page.count();
    return sectors * kSectorBytes;
  }

 private:
  static constexpr uint64_t kPageSectors = 1 << 15;
  using Page = std::bitset<kPageSectors>;

  std::unordered_map<uint64_t, Page> pages_;
  uint64_t latestNumber_ = 0;
  Page* latest_ = nullptr;
};

}  // namespace salicon::gpusim
