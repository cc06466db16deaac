#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "ir/graph/graph.h"

namespace salicon {

/// What the passes ask of a back end. It answers from shapes and the target's description: it
/// builds no code and runs no trials. Left as it is, it has only the general schedules.
struct TargetHooks {
  /// The schedule and the tiles for a Contract.
  std::function<KernelConfig(Value contract)> choose = [](Value) { return KernelConfig{}; };
  /// Whether it has a schedule for this Composite, which otherwise gives way to its body.
  std::function<bool(Value composite)> schedules = [](Value) { return false; };
  /// For a convolution by Winograd's algorithm, the results in a tile along each spatial axis, with
  /// 1 where an axis is convolved directly. Empty where that algorithm does not pay.
  std::function<std::vector<int64_t>(Value convolution)> winogradTile = [](Value) {
    return std::vector<int64_t>();
  };
  /// Whether an integer Contract gains from operands of U8 and I8, with no zero points in them.
  std::function<bool(Value contract)> multipliesBytes = [](Value) { return false; };
  /// The schedule and the tiles for an Attention that it has a schedule for.
  std::function<KernelConfig(Value attention)> chooseAttention = [](Value) {
    return KernelConfig{};
  };
  /// Whether matmuls of one operand with several weights are better done as one.
  bool mergesMatmuls = false;
  /// The multiple of channels in which it reads an image, given what the factors may be rounded to.
  std::function<int64_t(Value convolution, DType factor)> channelsTogether = [](Value, DType) {
    return 1;
  };
};

}  // namespace salicon
