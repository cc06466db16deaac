#pragma once

#include <string>

#include "ir/graph/text/text.h"
#include "ir/plan/plan.h"

// The text forms after fusion, which docs/ir.md describes.
namespace salicon {

/// The graph's own text, with a comment on each node that names its kernels and its storage.
std::string toString(const FusedGraph& fused, PrintOptions options = {});

/// The buffers, and then each entry's steps.
std::string toString(const Plan& plan);

std::string toString(AnyForm program, const PrintOptions& options);

}  // namespace salicon
