#pragma once

#include <map>
#include <vector>

#include "ir/graph/graph.h"

namespace salicon {

/// Folds each computation on weights once, whichever graph it is part of. A search plans the same
/// model many times, and packing its weights takes far longer than planning.
class FoldedConstants {
 public:
  Tensor fold(Value value);
  /// For a plan that is only measured: a tensor of the right type, which differs from that of any
  /// other computation. A large one costs neither time nor memory, and its elements mean nothing.
  Tensor standIn(Value value);

 private:
  /// The one node of `known_` that computes the same.
  Value intern(Value value, std::map<Value, Value>& seen);

  Graph known_;
  std::multimap<std::vector<const void*>, Value> bySources_;
  std::map<Value, Tensor> folded_;
  std::map<Value, Tensor> standIns_;
};

}  // namespace salicon
