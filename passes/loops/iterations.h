#pragma once

#include <cstdint>
#include <map>

#include "ir/graph/builder.h"

// The values of a Loop's body, seen over all its iterations.
namespace salicon {

/// How a value of a body differs from iteration to iteration. One that does so `ByIndex` needs no
/// carried value, and can be computed for all iterations at once.
enum class Varies : uint8_t { Never, ByIndex, Otherwise };

/// Whether the loop always runs all its iterations, and has an index to tell them apart.
bool isCounted(const Loop& loop);

ValueMap<Varies> classify(const Loop& loop);

/// If the node takes one position of a value that never varies, and that position moves evenly
/// with the index: by how much. Otherwise 0.
int64_t rowStep(Value node, const Loop& loop, const ValueMap<Varies>& varies);

/// Whether the value's shape is the same in all iterations.
bool hasOneShape(Value value, const Loop& loop);

/// Whether it can be computed for all iterations at once, if its operands are known for all.
bool canStack(Value node, const Loop& loop);

/// What one iteration's value may take if it is held for all iterations: in all, twice what the
/// loop holds anyway in weights, sums and the rows that it reads.
int64_t bytesForAnIteration(const Loop& loop);

/// Builds values of a loop's body outside it, with a first axis of iterations if they vary.
class AllIterations {
 public:
  /// `operands` stand for the body's inputs. The loop must outlive it.
  AllIterations(Builder& b, const Loop& loop, const std::vector<Value>& operands);

  const ValueMap<Varies>& varies() const { return varies_; }

  /// Supplies a value that the loop itself has stacked.
  void know(Value node, Value stacked) { built_[node] = stacked; }

  Value build(Value node);

  /// The same, with the axis of iterations whether it varies or not.
  Value stack(Value node);

  /// The sum of a value over the iterations. A matmul takes them as more terms.
  Value sum(Value node);

 private:
  Value stackedLike(Value node, std::vector<Value> operands);
  Value rows(Value node, Value source, int64_t step);

  Builder& b_;
  const Loop& loop_;
  ValueMap<Varies> varies_;
  std::map<Value, Value> built_;
};

/// Builds the Loop `node`, as `loop` has it and on these operands, with the chosen values of its
/// body computed before it and handed in. Null if none is chosen.
Value hoist(Builder& b, Value node, const Loop& loop, std::vector<Value> operands,
            const std::function<bool(Value, const ValueMap<Varies>&)>& isChosen);

/// Whether `AllIterations::sum` adds up the node's operands first, and so holds it for no
/// iteration.
bool commutesWithSums(Value node);

}  // namespace salicon
