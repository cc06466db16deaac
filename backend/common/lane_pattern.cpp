#include "backend/common/lane_pattern.h"

#include <set>

namespace salicon {

std::optional<LanePattern> LanePattern::of(Expr offset, int lanes, int widest) {
  const Expr lane = kernel::lane(lanes);
  const Expr distance = offset - substitute(offset, lane, 0);
  if (distance.symbols() != std::vector{lane}) return std::nullopt;

  LanePattern pattern;
  for (int i = 0; i < lanes; ++i)
    pattern.distances.push_back(substitute(distance, lane, i).value());
  for (const int64_t each : std::set(pattern.distances.begin(), pattern.distances.end())) {
    if (pattern.windows.empty() || each - pattern.windows.back().first >= widest)
      pattern.windows.push_back({each});
    pattern.windows.back().size = static_cast<int>(each - pattern.windows.back().first + 1);
  }
  if (2 * std::ssize(pattern.windows) > lanes) return std::nullopt;
  return pattern;
}

}  // namespace salicon
