#pragma once

#include "ir/plan/target_hooks.h"

// passes/pipeline.cpp gives the order of these, and applies them to the bodies of Ifs and Loops.
namespace salicon {

/// Fuses the graph, and records the best of the back end's candidates for each group whose anchor
/// is a Contract or a Composite with no selection yet. An open shape gets size classes.
Graph selectKernels(const Graph& graph, const TargetHooks& hooks);

/// Gives each launch its kernels: the one that was selected for its anchor, or else the best that
/// needs nothing more, and before that any that serve some runs better, under their guards.
void selectLaunchKernels(Plan& plan, const TargetHooks& hooks);

}  // namespace salicon
