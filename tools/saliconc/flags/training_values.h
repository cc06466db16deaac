#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "tools/compiler/training.h"

// The syntax inside the values of the training flags. Each function throws a usage error.
namespace salicon {

double parsePositive(std::string_view flag, std::string_view text);

/// "mse", "bce", "cross-entropy" or "cross-entropy:axis=1,label_smoothing=0.1".
std::optional<LossOptions> parseLoss(const std::string& text);

/// "adam", or "adam:lr=3e-4,beta1=0.5".
StepOptions parseOptimizer(const std::string& text);

/// "*.bias,*norm*:weight_decay=0": patterns, and some of the step's settings.
std::pair<std::vector<std::string>, Settings> parseGroup(const std::string& text,
                                                         const StepOptions& step);

/// "dense.weight=3", or "dense.weight=3:1" for another axis than 0.
std::pair<std::string, NormCap> parseCap(const std::string& text);

}  // namespace salicon
