#include "tools/saliconc/flags/flag_values.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <memory>
#include <ranges>

#include "tools/options/usage_error.h"

namespace salicon {

std::map<std::string, std::string> parseAssignments(std::string_view flag,
                                                    const std::vector<std::string>& texts) {
  std::map<std::string, std::string> values;
  for (const std::string& text : texts) {
    const size_t sign = text.find('=');
    if (sign == 0 || sign == std::string::npos) {
      refuseUsage("{} takes NAME=VALUE, not '{}'", flag, text);
    }
    if (!values.emplace(text.substr(0, sign), text.substr(sign + 1)).second) {
      refuseUsage("{} gives '{}' twice", flag, text.substr(0, sign));
    }
  }
  return values;
}

void refuseChoice(std::string_view flag, std::string_view text,
                  std::vector<std::string_view> words) {
  const std::string_view last = words.back();
  words.pop_back();
  refuseUsage("{} is {} or {}, not '{}'", flag, fmt::join(words, ", "), last, text);
}

std::map<std::string, std::string> parseSettings(std::string_view flag, std::string_view text) {
  const size_t colon = text.find(':');
  if (colon == std::string_view::npos) return {};
  std::vector<std::string> parts;
  for (const auto part : std::views::split(text.substr(colon + 1), ',')) {
    parts.emplace_back(part.begin(), part.end());
  }
  return parseAssignments(flag, parts);
}

double parseAmount(std::string_view flag, std::string_view text) {
  double amount = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), amount);
  if (error != std::errc() || end != std::to_address(text.end()) || !std::isfinite(amount) ||
      amount < 0) {
    refuseUsage("{} needs a number that is not negative, not '{}'", flag, text);
  }
  return amount;
}

int64_t parseExtent(std::string_view flag, std::string_view text) {
  int64_t extent = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), extent);
  if (error != std::errc() || end != std::to_address(text.end()) || extent < 0) {
    refuseUsage("{} needs a whole number, not '{}'", flag, text);
  }
  return extent;
}

int64_t parseBytes(std::string_view flag, std::string_view text) {
  // A letter alone is binary, as it is to Docker, Slurm and the JVM.
  const std::map<std::string, double> units = {
      {"", 1},        {"b", 1},        {"kb", 1e3},     {"mb", 1e6},     {"gb", 1e9},
      {"tb", 1e12},   {"kib", 0x1p10}, {"mib", 0x1p20}, {"gib", 0x1p30}, {"tib", 0x1p40},
      {"ki", 0x1p10}, {"mi", 0x1p20},  {"gi", 0x1p30},  {"ti", 0x1p40},  {"k", 0x1p10},
      {"m", 0x1p20},  {"g", 0x1p30},   {"t", 0x1p40}};
  double amount = 0;
  const auto [end, error] =
      std::from_chars(text.data(), text.data() + text.size(), amount, std::chars_format::fixed);
  std::string unit;
  for (const unsigned char letter : text.substr(end - text.data())) {
    if (letter != ' ') unit += static_cast<char>(std::tolower(letter));
  }
  const double bytes = error == std::errc() && units.contains(unit) ? amount * units.at(unit) : 0;
  if (std::isnan(bytes) || bytes < 1 || bytes >= 0x1p62) {
    refuseUsage("{} takes a size such as 512MiB or 1.5GB, not '{}'", flag, text);
  }
  return static_cast<int64_t>(bytes);
}

std::map<std::string, int64_t> parseExtents(std::string_view flag, std::string_view text) {
  std::map<std::string, int64_t> extents;
  size_t start = 0;
  for (size_t sign = text.find('='); sign != text.npos; sign = text.find('=', sign + 1)) {
    const size_t end = std::min(text.find_first_not_of("0123456789", sign + 1), text.size());
    if (sign == start || end == sign + 1 || (end < text.size() && text[end] != ',')) continue;
    const std::string name(text.substr(start, sign - start));
    if (!extents.emplace(name, parseExtent(flag, text.substr(sign + 1, end - sign - 1))).second) {
      refuseUsage("{} gives '{}' twice", flag, name);
    }
    if (end == text.size()) return extents;
    start = std::min(text.find_first_not_of(' ', end + 1), text.size());
  }
  refuseUsage("{} takes NAME=N,NAME=N,..., not '{}'", flag, text);
}

std::pair<std::string, std::string> parseRenaming(std::string_view flag, const std::string& text) {
  const size_t sign = text.find('=');
  if (sign == 0 || sign == std::string::npos || sign + 1 == text.size()) {
    refuseUsage("{} takes OUTPUT=INPUT, such as 'present.*=past_key_values.*', not '{}'", flag,
                text);
  }
  std::pair patterns(text.substr(0, sign), text.substr(sign + 1));
  if (std::ranges::count(patterns.first, '*') != std::ranges::count(patterns.second, '*')) {
    refuseUsage("{} '{}' needs as many stars on one side as on the other", flag, text);
  }
  return patterns;
}

Interval parseBounds(std::string_view flag, std::string_view text) {
  const size_t dots = text.find("..");
  if (dots == std::string_view::npos) return {parseExtent(flag, text), parseExtent(flag, text)};
  const int64_t least = text.starts_with('-') ? -parseExtent(flag, text.substr(1, dots - 1))
                                              : parseExtent(flag, text.substr(0, dots));
  const int64_t most = parseExtent(flag, text.substr(dots + 2));
  if (least > most) refuseUsage("{} has the empty range {}", flag, text);
  return {least, most};
}

std::vector<Interval> parseShape(std::string_view flag, std::string_view text) {
  std::vector<Interval> shape;
  if (text == "scalar") return shape;
  // As Python prints a list or a tuple.
  if ((text.starts_with('[') && text.ends_with(']')) ||
      (text.starts_with('(') && text.ends_with(')'))) {
    text = text.substr(1, text.size() - (text.ends_with(",)") ? 3 : 2));
    if (text.empty()) return shape;
  }
  for (;;) {
    const size_t separator = text.find_first_of("xX,");
    std::string_view extent = text.substr(0, separator);
    extent.remove_prefix(std::min(extent.find_first_not_of(' '), extent.size()));
    extent = extent.substr(0, extent.find_last_not_of(' ') + 1);
    if (extent == "-1" || extent == "?" || extent == "None") {
      throw Error(ErrorCode::Usage, "{} needs a bound for every extent, not '{}'", flag, extent)
          .withAdvice("a range such as 1..32");
    }
    shape.push_back(parseBounds(flag, extent));
    if (separator == std::string_view::npos) return shape;
    text.remove_prefix(separator + 1);
  }
}

}  // namespace salicon
