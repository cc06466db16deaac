#pragma once

#include <string>

#include "frontend/node/operator.h"
#include "ir/graph/plugin.h"

namespace salicon::frontend {

/// The operator's name after its domain: "com.example.Histogram".
std::string declaredName(const PluginFile& file, const Plugin::Declaration& declaration);

/// Reads the declaration for one node, whose shapes and attributes give its names their values. The
/// language is in docs/plugins.md.
Results importCustom(const PluginFile& file, const Plugin::Declaration& declaration,
                     const OnnxNode& node, Builder& b);

}  // namespace salicon::frontend
