#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "tools/compiler/training.h"

// The syntax inside the values of the training flags. Each function throws a usage error.
namespace salicon {

double parsePositive(std::string_view flag, std::string_view text);

/// Both take "mse", "bce", "cross-entropy" or "cross-entropy:axis=1".
std::optional<Loss> parseLoss(const std::string& name);
std::optional<int64_t> parseClassAxis(std::string_view loss);

/// "adam", or "adam:lr=3e-4,beta1=0.5".
StepOptions parseOptimizer(const std::string& text);

/// "dense.weight=3", or "dense.weight=3:1" for another axis than 0.
std::pair<std::string, NormCap> parseCap(const std::string& text);

}  // namespace salicon
