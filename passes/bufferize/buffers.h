#pragma once

#include <map>
#include <string>
#include <string_view>
#include <tuple>

#include "ir/plan/plan.h"

namespace salicon {

/// All of a buffer that is laid out for this shape.
inline Placement whole(BufferId buffer, const Shape& shape) {
  return {buffer, shape, Coordinates(shape.size())};
}

/// The buffers that outlive a run, by what makes two the same: a weight's type, provenance and
/// bytes, or the region, type, name and copies of any other.
using SharedBuffers =
    std::map<std::tuple<Region, std::string, std::string, std::string_view, int64_t>, BufferId>;

/// Adds one entry's buffers to a plan. A new one is alive from the plan's next step.
class Buffers {
 public:
  Buffers(Plan& plan, EntryPlan& entry, SharedBuffers& shared)
      : plan_(plan), entry_(entry), shared_(shared), sequences_(Sequences::of(entry.graph())) {}

  const std::optional<Sequences>& sequences() const { return sequences_; }
  int64_t copiesOf(bool isPerSequence) const {
    return isPerSequence && sequences_ ? sequences_->slots : 1;
  }

  Placement add(Buffer buffer);
  /// Equal weights share a buffer: entries, bodies and variants each fold a copy of their own.
  Placement addWeight(Value constant);
  /// For an input that `next` replaces. It is laid out for its largest extents, so that it grows
  /// without moving.
  Placement addState(Value input, Value next);
  Placement statusWord();
  Placement addWorkspace(const WorkspaceNeeds& needs, bool isPerSequence);
  void addSequenceTable();

 private:
  Placement share(Buffer buffer);
  Placement adopt(BufferId id);

  Plan& plan_;
  EntryPlan& entry_;
  SharedBuffers& shared_;
  std::optional<Sequences> sequences_;
};

}  // namespace salicon
