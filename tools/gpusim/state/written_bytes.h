#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <vector>

namespace salicon::gpusim {

/// One bit for each byte of some memory: whether it holds a value. Threads may use it at once, as
/// long as no two of them change the same 16 bytes.
class WrittenBytes {
 public:
  explicit WrittenBytes(uint64_t bytes = 0) : words_(bytes / kSpan + 1) {}

  bool all(uint64_t offset, uint64_t bytes) {
    uint32_t missing = 0;
    forEachWord(offset, bytes, [&](Word word, uint32_t bits) { missing |= bits & ~read(word); });
    return missing == 0;
  }

  void set(uint64_t offset, uint64_t bytes, bool isWritten) {
    forEachWord(offset, bytes, [&](Word word, uint32_t bits) {
      word.store(isWritten ? read(word) | bits : read(word) & ~bits, std::memory_order_relaxed);
    });
  }

 private:
  using Word = std::atomic_ref<uint16_t>;
  static constexpr uint64_t kSpan = 16;

  static uint32_t read(Word word) { return word.load(std::memory_order_relaxed); }

  template <typename Function>
  void forEachWord(uint64_t offset, uint64_t bytes, Function function) {
    const auto visit = [&](uint64_t count) {
      function(Word(words_[offset / kSpan]), ((1U << count) - 1) << offset % kSpan);
      offset += count;
      bytes -= count;
    };
    while (offset % kSpan + bytes > kSpan) visit(kSpan - offset % kSpan);
    visit(bytes);
  }

  std::vector<uint16_t> words_;
};

}  // namespace salicon::gpusim
