#include "tools/saliconc/flags/training_values.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "tools/options/usage_error.h"
#include "tools/saliconc/flags/flag_values.h"

namespace salicon {
namespace {

int64_t parseSigned(std::string_view flag, std::string_view text) {
  return text.starts_with('-') ? -parseExtent(flag, text.substr(1)) : parseExtent(flag, text);
}

/// Those that follow the text's first colon.
Settings settingsOf(const Optimizer& optimizer, std::string_view flag, std::string_view text) {
  Settings settings;
  for (const auto& [key, value] : parseSettings(flag, text)) {
    if (!optimizer.defaults.contains(key)) {
      refuseUsage("--train {} has no setting '{}'\n  it has: {}", optimizer.name, key,
                  fmt::join(std::views::keys(optimizer.defaults), ", "));
    }
    const double amount = settings[key] = parseAmount(key, value);
    const bool isShare = key.starts_with("beta") || key == "rho" || key == "alpha";
    if (isShare && amount >= 1) refuseUsage("{} must be below 1, and is {}", key, value);
  }
  return settings;
}

}  // namespace

double parsePositive(std::string_view flag, std::string_view text) {
  const double bound = parseAmount(flag, text);
  if (bound == 0) refuseUsage("{} needs a number above 0", flag);
  return bound;
}

std::optional<LossOptions> parseLoss(const std::string& text) {
  if (text.empty()) return std::nullopt;
  if (text == "mse") return LossOptions{Loss::MeanSquaredError};
  if (text == "bce") return LossOptions{Loss::BinaryCrossEntropy};
  if (text.substr(0, text.find(':')) != "cross-entropy")
    refuseUsage("--loss is mse, bce or cross-entropy[:SETTING=X,...], not '{}'", text);
  LossOptions loss{Loss::CrossEntropy};
  for (const auto& [key, value] : parseSettings("--loss", text)) {
    if (key == "axis") {
      loss.classAxis = parseSigned("--loss", value);
    } else if (key == "ignore_index") {
      loss.ignoredTarget = parseSigned(key, value);
    } else if (key == "label_smoothing") {
      loss.smoothing = parseAmount(key, value);
      if (loss.smoothing > 1) refuseUsage("{} must be at most 1, and is {}", key, value);
    } else {
      refuseUsage(
          "--loss cross-entropy has no setting '{}'\n  it has: axis, ignore_index, label_smoothing",
          key);
    }
  }
  return loss;
}

StepOptions parseOptimizer(const std::string& text) {
  const std::string name = text.substr(0, text.find(':'));
  const auto found = std::ranges::find(optimizers(), name, &Optimizer::name);
  if (found == optimizers().end()) {
    refuseUsage("--train is one of {}, not '{}'",
                fmt::join(std::views::transform(optimizers(), &Optimizer::name), ", "), name);
  }
  StepOptions step{&*found, settingsOf(*found, "--train " + name, text)};
  step.settings.insert(found->defaults.begin(), found->defaults.end());
  return step;
}

std::pair<std::vector<std::string>, Settings> parseGroup(const std::string& text,
                                                         const StepOptions& step) {
  // A name may hold a colon, and a setting may not.
  const size_t colon = text.rfind(':');
  if (colon == 0 || colon == std::string::npos || colon + 1 == text.size())
    refuseUsage("--group takes GLOB[,GLOB]:SETTING=X[,...], not '{}'", text);
  const Settings settings = settingsOf(*step.optimizer, "--group", text.substr(colon));
  if (settings.contains("lr") && step.settings.at("lr") == 0)
    refuseUsage("a group's lr keeps its ratio to that of --train, which so cannot be 0");
  std::vector<std::string> patterns;
  for (const auto part : std::views::split(std::string_view(text).substr(0, colon), ','))
    patterns.emplace_back(part.begin(), part.end());
  return {patterns, settings};
}

std::pair<std::string, NormCap> parseCap(const std::string& text) {
  const size_t sign = text.rfind('=');
  if (sign == 0 || sign == std::string::npos) {
    refuseUsage("--max-norm takes GLOB=NORM or GLOB=NORM:AXIS, not '{}'", text);
  }
  const std::string value = text.substr(sign + 1);
  const size_t colon = value.find(':');
  const int64_t axis =
      colon == std::string::npos ? 0 : parseExtent("--max-norm", value.substr(colon + 1));
  return {text.substr(0, sign),
          {parsePositive("--max-norm", value.substr(0, colon)),
           static_cast<int>(std::min<int64_t>(axis, INT32_MAX))}};
}

}  // namespace salicon
