#pragma once

#include "tools/compiler/compiler.h"
#include "tools/saliconc/commands.h"

// Each function throws a usage error.
namespace salicon {

TrainingOptions parseTrainingOptions(const TrainingFlags& flags, const std::string& entry);
Mode parseMode(const std::string& name);

}  // namespace salicon
