#include "tools/saliconc/flag_values.h"

#include <charconv>
#include <memory>

#include "tools/driver/usage_error.h"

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

int64_t parseExtent(std::string_view flag, std::string_view text) {
  int64_t extent = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), extent);
  if (error != std::errc() || end != std::to_address(text.end()) || extent < 0) {
    refuseUsage("{} needs a whole number, not '{}'", flag, text);
  }
  return extent;
}

Interval parseBounds(std::string_view flag, std::string_view text) {
  const size_t dots = text.find("..");
  const int64_t least = parseExtent(flag, text.substr(0, dots));
  if (dots == std::string_view::npos) return {least, least};
  const int64_t most = parseExtent(flag, text.substr(dots + 2));
  if (least > most) refuseUsage("{} has the empty range {}", flag, text);
  return {least, most};
}

std::vector<Interval> parseShape(std::string_view flag, std::string_view text) {
  std::vector<Interval> shape;
  if (text == "scalar") return shape;
  for (;;) {
    const size_t cross = text.find('x');
    shape.push_back(parseBounds(flag, text.substr(0, cross)));
    if (cross == std::string_view::npos) return shape;
    text.remove_prefix(cross + 1);
  }
}

}  // namespace salicon
