#include "tools/driver/text.h"

#include <fmt/core.h>

#include <array>

namespace salicon {

std::string formatBytes(int64_t bytes) {
  constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB"};
  auto amount = static_cast<double>(bytes);
  size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < kUnits.size(); ++unit) amount /= 1024;
  const int decimals = unit == 0 || amount >= 100 ? 0 : amount >= 10 ? 1 : 2;
  return fmt::format("{:.{}f} {}", amount, decimals, kUnits[unit]);
}

std::string printable(std::string_view text) {
  std::string result;
  for (const unsigned char byte : text) {
    const bool isControl = (byte < ' ' && byte != '\n') || byte == 0x7F;
    result += isControl ? fmt::format("\\x{:02x}", byte) : std::string(1, byte);
  }
  return result;
}

}  // namespace salicon
