#pragma once

#include "ir/graph/builder.h"

namespace salicon::frontend {

/// 64 random bits for each counter: that output of the SplitMix64 generator whose seed is the key.
Value randomBits(Builder& b, Value key, Value counters);

/// Keys for random operators. They derive from one word of state, which starts as the context's
/// seed and advances with each run. A model that asks for no key gets no state.
class RandomKeys {
 public:
  RandomKeys(Graph& graph, Builder& builder) : graph_(graph), b_(builder) {}

  /// A U64 scalar that differs from call to call, and between the iterations of the loops being
  /// built.
  Value next();
  /// Adds the output that advances the state.
  void finish();

 private:
  Graph& graph_;
  Builder& b_;
  Value state_ = nullptr;
  int position_ = 0;
  int64_t calls_ = 0;
};

}  // namespace salicon::frontend
