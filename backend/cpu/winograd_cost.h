#pragma once

#include "ir/graph/graph.h"
#include "ir/plan/target.h"

namespace salicon::cpu {

/// See TargetHooks::winogradTile.
std::vector<int64_t> chooseWinogradTile(Value convolution, const CpuTarget& target);

}  // namespace salicon::cpu
