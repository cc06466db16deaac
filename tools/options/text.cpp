#include "tools/options/text.h"

#include <fmt/format.h>

#include <ranges>

namespace salicon {
namespace {

using Units = std::initializer_list<std::string_view>;

std::string formatAmount(double amount, double base, Units units) {
  const auto* unit = units.begin();
  for (; amount >= base && unit + 1 != units.end(); ++unit) amount /= base;
  const int decimals = unit == units.begin() || amount >= 100 ? 0 : amount >= 10 ? 1 : 2;
  return fmt::format("{:.{}f} {}", amount, decimals, *unit);
}

}  // namespace

std::string formatBytes(int64_t bytes) {
  return formatAmount(static_cast<double>(bytes), 1024, {"B", "KiB", "MiB", "GiB", "TiB"});
}

std::string formatFlops(double flops) {
  return formatAmount(flops, 1000, {"FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP", "PFLOP"});
}

std::string formatBounds(Interval bounds) {
  return bounds.min == bounds.max ? std::to_string(bounds.max)
                                  : fmt::format("{}..{}", bounds.min, bounds.max);
}

std::string formatShape(const std::vector<Interval>& shape) {
  std::string text;
  for (const Interval bounds : shape) text += (text.empty() ? "" : "x") + formatBounds(bounds);
  return text.empty() ? "scalar" : text;
}

std::string labelled(std::string_view label, std::string_view value) {
  std::string text;
  for (const auto line : std::views::split(value, '\n')) {
    text += fmt::format("  {:9}{}\n", text.empty() ? label : "",
                        std::string_view(line.begin(), line.end()));
  }
  return text;
}

std::string wrapped(const std::vector<std::string>& items) {
  constexpr size_t kWidth = 86;
  std::string text;
  size_t lineStart = 0;
  for (const std::string& item : items) {
    const bool isFull = text.size() - lineStart + item.size() > kWidth;
    if (!text.empty()) text += isFull ? ",\n" : ", ";
    if (isFull) lineStart = text.size();
    text += item;
  }
  return text;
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
