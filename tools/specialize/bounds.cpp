#include "tools/specialize/bounds.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <regex>

namespace salicon {
namespace {

bool holds(Interval outer, Interval inner) {
  return outer.min <= inner.min && inner.max <= outer.max;
}

int64_t powerOfTwoFrom(int64_t least) {
  constexpr int64_t kLargest = int64_t{1} << 60;
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::min(least, kLargest))));
}

/// A batch and a length double, from where small steps would not be worth a compile. The sides of
/// an image multiply, so each grows less.
int64_t roomFor(int64_t size, size_t axis, bool isSideOfImage) {
  constexpr int64_t kLeastBatch = 8;
  constexpr int64_t kLeastLength = 128;
  if (axis == 0) return powerOfTwoFrom(std::max(2 * size, kLeastBatch));
  return powerOfTwoFrom(std::max(isSideOfImage ? size + size / 4 : 2 * size, kLeastLength));
}

std::string spell(Interval it) {
  return it.min == it.max ? std::to_string(it.min) : fmt::format("{}..{}", it.min, it.max);
}

}  // namespace

Interval hullOf(Interval lhs, Interval rhs) {
  return {std::min(lhs.min, rhs.min), std::max(lhs.max, rhs.max)};
}

bool SessionBounds::covers(const SessionBounds& other) const {
  const auto hasShape = [&](const auto& theirs) {
    const auto own = shapes.find(theirs.first);
    return own != shapes.end() && std::ranges::equal(own->second, theirs.second, holds);
  };
  const auto hasRoom = [&](const auto& theirs) {
    const auto own = data.find(theirs.first);
    return own == data.end() || holds(own->second, theirs.second);
  };
  return std::ranges::all_of(other.shapes, hasShape) && std::ranges::all_of(other.data, hasRoom) &&
         std::ranges::includes(untied, other.untied);
}

BoundsPolicy::BoundsPolicy(std::vector<OutlinedTensor> inputs, ImportOptions given)
    : inputs_(std::move(inputs)), given_(std::move(given)) {
  // A shape that is given bounds the names in it.
  for (const auto& [input, shape] : given_.shapes) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const std::string name = declared(input, axis).name;
      if (!name.empty()) given_.dimensions.emplace(name, shape[axis]);
    }
  }
}

OutlinedExtent BoundsPolicy::declared(const std::string& input, size_t axis) const {
  const auto found = std::ranges::find(inputs_, input, &OutlinedTensor::name);
  const OutlinedShape shape =
      found == inputs_.end() ? OutlinedShape() : found->shape.value_or(OutlinedShape());
  return axis < shape.size() ? shape[axis] : OutlinedExtent();
}

std::optional<Interval> BoundsPolicy::givenFor(const std::string& input, size_t axis) const {
  const auto shape = given_.shapes.find(input);
  if (shape != given_.shapes.end() && axis < shape->second.size()) return shape->second[axis];
  const auto [size, name] = declared(input, axis);
  if (size) return Interval{*size, *size};
  const auto named = given_.dimensions.find(name);
  return named == given_.dimensions.end() ? std::nullopt : std::optional(named->second);
}

SessionBounds BoundsPolicy::exactly(const std::map<std::string, std::vector<Interval>>& run) const {
  SessionBounds bounds{run};
  std::map<std::string, Interval> byName;
  for (auto& [input, shape] : bounds.shapes) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      shape[axis] = givenFor(input, axis).value_or(shape[axis]);
      const std::string name = declared(input, axis).name;
      if (!name.empty() && byName.emplace(name, shape[axis]).first->second != shape[axis])
        bounds.untied.insert(name);
    }
  }
  return bounds;
}

bool BoundsPolicy::admits(const std::map<std::string, std::vector<Interval>>& run) const {
  return exactly(run).covers({run});
}

SessionBounds BoundsPolicy::widened(const std::vector<SessionBounds>& earlier,
                                    const SessionBounds& run) const {
  SessionBounds wide = run;
  for (const SessionBounds& each : earlier)
    wide.untied.insert(each.untied.begin(), each.untied.end());
  std::map<std::string, Interval> byName;
  const auto tiedName = [&](const std::string& input, size_t axis) {
    const std::string name = declared(input, axis).name;
    return wide.untied.contains(name) ? "" : name;
  };
  for (auto& [input, shape] : wide.shapes) {
    std::vector<Interval> seen;
    for (const SessionBounds& each : earlier) {
      const auto found = each.shapes.find(input);
      if (found == each.shapes.end() || found->second.size() != shape.size()) continue;
      if (seen.empty()) seen = found->second;
      std::ranges::transform(seen, found->second, seen.begin(), hullOf);
    }
    if (seen.empty()) continue;
    const auto isOpen = [&](size_t axis) { return !givenFor(input, axis); };
    const bool isImage = shape.size() > 3 && isOpen(shape.size() - 1) && isOpen(shape.size() - 2);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const Interval all = hullOf(seen[axis], shape[axis]);
      const bool hasRoom = seen[axis].min < seen[axis].max && all.max == seen[axis].max;
      if (isOpen(axis) && all.min < all.max) {
        shape[axis] = {std::min<int64_t>(all.min, 1),
                       hasRoom ? all.max : roomFor(all.max, axis, isImage)};
      }
      Interval& shared = byName.emplace(tiedName(input, axis), shape[axis]).first->second;
      shared = hullOf(shared, shape[axis]);
    }
  }
  byName.erase("");
  for (auto& [input, shape] : wide.shapes) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (byName.contains(tiedName(input, axis))) shape[axis] = byName.at(tiedName(input, axis));
    }
  }
  return wide;
}

std::vector<std::pair<std::string, std::string>> BoundsPolicy::flagsFor(
    const SessionBounds& bounds) const {
  std::vector<std::pair<std::string, std::string>> flags;
  std::map<std::string, Interval> dimensions = bounds.data;
  for (const auto& [input, shape] : bounds.shapes) {
    if (given_.shapes.contains(input)) continue;
    const auto found = std::ranges::find(inputs_, input, &OutlinedTensor::name);
    bool needsShape = found == inputs_.end() || !found->shape;
    std::vector<std::string> extents;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      extents.push_back(spell(shape[axis]));
      const auto [size, name] = declared(input, axis);
      if (size || given_.dimensions.contains(name)) continue;
      if (name.empty() || bounds.untied.contains(name)) {
        needsShape = true;
      } else {
        dimensions[name] = shape[axis];
      }
    }
    if (extents.empty()) extents = {"scalar"};
    if (needsShape)
      flags.emplace_back("shape", fmt::format("{}={}", input, fmt::join(extents, "x")));
  }
  for (const auto& [name, range] : dimensions) flags.emplace_back("dim", name + "=" + spell(range));
  return flags;
}

std::optional<std::pair<std::string, int64_t>> exceededIn(const std::string& message) {
  // As `checkBounds` in the runtime words it.
  const std::regex form(" needs (.*)=(-?[0-9]{1,18}), which is outside its bounds");
  std::smatch found;
  if (!std::regex_search(message, found, form)) return std::nullopt;
  return std::pair(found.str(1), std::stoll(found.str(2)));
}

Interval grownFor(Interval bounds, int64_t value) {
  return {value < bounds.min ? -powerOfTwoFrom(-2 * value) : bounds.min,
          value > bounds.max ? powerOfTwoFrom(2 * value) : bounds.max};
}

}  // namespace salicon
