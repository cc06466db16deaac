#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace salicon {

/// Named integers, such as a kernel's tile sizes. Only the back end that wrote them knows what they
/// mean.
struct Config {
  struct Setting {
    std::string name;
    std::vector<int64_t> values;
    bool operator==(const Setting&) const = default;
  };
  std::vector<Setting> settings;

  bool has(std::string_view name) const {
    return std::ranges::count(settings, name, &Setting::name) > 0;
  }
  /// The setting must exist.
  const std::vector<int64_t>& list(std::string_view name) const;
  int64_t operator[](std::string_view name) const { return list(name).at(0); }
  bool operator==(const Config&) const = default;
};

/// "block_tile=128x64x32 stages=3"
std::string toString(const Config& config);
/// Throws Error if the text is not of that form.
Config parseConfig(std::string_view text);

}  // namespace salicon
