#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "frontend/boundary/import_options.h"
#include "frontend/outline.h"

// The policy for bounds that nobody gave.
namespace salicon {

inline bool operator==(Interval lhs, Interval rhs) {
  return lhs.min == rhs.min && lhs.max == rhs.max;
}

Interval hullOf(Interval lhs, Interval rhs);

/// What a library is compiled for, besides its user's flags.
struct SessionBounds {
  /// By input. Empty if the flags bound them all.
  std::map<std::string, std::vector<Interval>> shapes;
  /// The names that a model gives to extents which a run has had differ.
  std::set<std::string> untied;
  /// Sizes that are computed from data.
  std::map<std::string, Interval> data;

  bool operator==(const SessionBounds&) const = default;
  bool covers(const SessionBounds& other) const;
};

class BoundsPolicy {
 public:
  BoundsPolicy(std::vector<OutlinedTensor> inputs, ImportOptions given);

  /// Only the shapes of one run, but for the bounds that were given.
  SessionBounds exactly(const std::map<std::string, std::vector<Interval>>& run) const;

  /// Whether the model's declarations and the given bounds admit it.
  bool admits(const std::map<std::string, std::vector<Interval>>& run) const;

  bool isGiven(const std::string& name) const { return given_.dimensions.contains(name); }

  /// Covers them all. An extent stays fixed until it varies, and then grows in a large step.
  SessionBounds widened(const std::vector<SessionBounds>& earlier, const SessionBounds& run) const;

  /// As `--dim` and `--shape`.
  std::vector<std::pair<std::string, std::string>> flagsFor(const SessionBounds& bounds) const;

 private:
  OutlinedExtent declared(const std::string& input, size_t axis) const;
  std::optional<Interval> givenFor(const std::string& input, size_t axis) const;

  std::vector<OutlinedTensor> inputs_;
  ImportOptions given_;
};

/// The size and its value, if a run's message says that one is outside its bounds.
std::optional<std::pair<std::string, int64_t>> exceededIn(const std::string& message);

/// Bounds for a size from data that has had this value.
Interval grownFor(Interval bounds, int64_t value);

}  // namespace salicon
