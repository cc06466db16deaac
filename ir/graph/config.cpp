#include "ir/graph/config.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <ranges>

#include "ir/support/error.h"

namespace salicon {

const std::vector<int64_t>& Config::list(std::string_view name) const {
  const auto found = std::ranges::find(settings, name, &Setting::name);
  if (found == settings.end()) internalError(fmt::format("a configuration has no {}", name));
  return found->values;
}

std::string toString(const Config& config) {
  std::string text;
  for (const auto& [name, values] : config.settings) {
    text += fmt::format("{}{}={}", text.empty() ? "" : " ", name, fmt::join(values, "x"));
  }
  return text;
}

Config parseConfig(std::string_view text) {
  Config config;
  for (const auto letters : std::views::split(text, ' ')) {
    const std::string_view word(letters.begin(), letters.end());
    const size_t equals = word.find('=');
    if (equals == 0 || equals >= word.size() - 1 || word.empty())
      refuse("'{}' is not NAME=INTEGERS", word);
    Config::Setting& setting =
        config.settings.emplace_back(Config::Setting{std::string(word.substr(0, equals))});
    for (const auto digits : std::views::split(word.substr(equals + 1), 'x')) {
      const char* end = digits.data() + digits.size();
      const auto [stop, error] = std::from_chars(digits.data(), end, setting.values.emplace_back());
      if (error != std::errc() || stop != end) refuse("'{}' is not NAME=INTEGERS", word);
    }
  }
  return config;
}

}  // namespace salicon
