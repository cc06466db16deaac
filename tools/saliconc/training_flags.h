#pragma once

#include "tools/driver/compiler.h"
#include "tools/saliconc/commands.h"

// Each function throws UsageError.
namespace salicon {

TrainingOptions parseTrainingOptions(const TrainingFlags& flags, const std::string& entry);
Mode parseMode(const std::string& name);

/// The flags of an `--entry NAME[=MODEL]`, completed by those that come before any entry.
CompileFlags completeEntry(const CompileFlags& first, const CompileFlags& entry);

}  // namespace salicon
