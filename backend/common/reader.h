#pragma once

#include <functional>
#include <map>
#include <optional>

#include "ir/kernel/builder.h"
#include "ir/plan/plan.h"

namespace salicon {

/// Which elements of a tensor a vector holds. The coordinates and the mask may mention
/// `kernel::lane(lanes)`. Where the mask holds, the coordinates are within the tensor.
struct MaskedIndex {
  Coordinates at;
  Expr mask = always();
  int lanes = 1;
};

/// The index of one of its lanes.
MaskedIndex oneLane(const MaskedIndex& maskedIndex, int index);

inline Expr isWithin(Expr index, Expr extent) {
  return both(lessEqual(0, index), less(index, extent));
}

/// Reads any value of a group by its logical coordinates. It composes the views' index maps down to
/// offsets in the step's buffers and computes the Maps on the way, so a template never knows what
/// was fused into it, nor any layout. Results have the value's compute type.
class Reader {
 public:
  /// Declares the kernel's arguments.
  Reader(kernel::Builder& b, const Plan& plan, const Launch& launch);

  /// Masked lanes hold anything.
  kernel::Vector read(Value value, const MaskedIndex& maskedIndex);
  /// Masked lanes hold `fill`.
  kernel::Vector readOr(Value value, const MaskedIndex& maskedIndex, double fill);

  /// For a value that follows a Producer element by element, given that one's matching elements.
  kernel::Vector readGiven(Value value, const MaskedIndex& maskedIndex, Value producer,
                           const kernel::Vector& produced);

  /// From now on a stage's value is read by this function, which may read others.
  using Provider = std::function<kernel::Vector(const MaskedIndex&)>;
  void provide(Value value, Provider provider) { providers_[value] = std::move(provider); }
  /// From now on a stage's result is read from memory.
  void noteStored(Value result) { arguments_.at(result).isSource = true; }

  /// Where the elements are, if reading them is a plain load that gives 0 where it is masked.
  /// The array's type may be narrower than the value's.
  std::optional<kernel::Address> locate(Value value, const MaskedIndex& maskedIndex) const;

  /// Computes some results, given the elements at the matching position of the anchor that they
  /// follow, if there is one.
  std::vector<kernel::Vector> computeResults(std::span<const Value> results,
                                             const MaskedIndex& maskedIndex, Value anchor = nullptr,
                                             std::optional<kernel::Vector> elements = std::nullopt);

  /// The elements of a source or a result.
  kernel::Address addressOf(Value value, const MaskedIndex& maskedIndex) const;

  /// Whether a value is a source that starts in memory where the group's result does.
  bool isInPlace(Value value) const;

  /// The launch's arguments that hold no value and are not the status word.
  const std::vector<kernel::ArrayId>& workspaces() const { return workspaces_; }

 private:
  struct Argument {
    kernel::ArrayId array;
    const Placement* place;
    bool isSource;
  };
  struct Known {
    MaskedIndex maskedIndex;
    kernel::Vector vector;
  };

  bool isSource(Value value) const;
  kernel::Vector evaluate(Value value, const MaskedIndex& maskedIndex);
  kernel::Vector evaluateOr(Value value, MaskedIndex maskedIndex, Expr inside, const Scalar& fill);
  kernel::Vector compute(Value node, const MaskedIndex& maskedIndex);
  kernel::Vector ask(const Provider& provider, const MaskedIndex& maskedIndex);
  kernel::Vector load(Value source, const MaskedIndex& maskedIndex);
  kernel::Vector gather(Value node, const MaskedIndex& maskedIndex);
  kernel::Vector check(Value node, const MaskedIndex& maskedIndex);
  kernel::Vector literal(const Scalar& value, int lanes);

  kernel::Builder& b_;
  const Plan& plan_;
  const Group& group_;
  std::map<Value, Argument> arguments_;
  kernel::ArrayId status_ = -1;
  std::vector<kernel::ArrayId> workspaces_;
  std::map<Value, Provider> providers_;

  // These hold for one call, so that no value outlives the block that defines it.
  std::multimap<Value, Known> known_;
  /// The anchor or a Producer, whose elements the template has computed.
  Value given_ = nullptr;
  std::optional<kernel::Vector> givenElements_;
};

}  // namespace salicon
