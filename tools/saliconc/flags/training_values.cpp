#include "tools/saliconc/flags/training_values.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "tools/options/usage_error.h"
#include "tools/saliconc/flags/flag_values.h"

namespace salicon {
namespace {

constexpr std::string_view kWithClassAxis = "cross-entropy:axis=";

}  // namespace

double parsePositive(std::string_view flag, std::string_view text) {
  const double bound = parseAmount(flag, text);
  if (bound == 0) refuseUsage("{} needs a number above 0", flag);
  return bound;
}

std::optional<int64_t> parseClassAxis(std::string_view loss) {
  if (!loss.starts_with(kWithClassAxis)) return std::nullopt;
  loss.remove_prefix(kWithClassAxis.size());
  return loss.starts_with('-') ? -parseExtent("--loss", loss.substr(1))
                               : parseExtent("--loss", loss);
}

std::optional<Loss> parseLoss(const std::string& name) {
  if (name.empty()) return std::nullopt;
  if (name == "mse") return Loss::MeanSquaredError;
  if (name == "bce") return Loss::BinaryCrossEntropy;
  if (name == "cross-entropy" || name.starts_with(kWithClassAxis)) return Loss::CrossEntropy;
  refuseUsage("--loss is mse, bce, cross-entropy or cross-entropy:axis=N, not '{}'", name);
}

StepOptions parseOptimizer(const std::string& text) {
  const std::string name = text.substr(0, text.find(':'));
  const auto found = std::ranges::find(optimizers(), name, &Optimizer::name);
  if (found == optimizers().end()) {
    refuseUsage("--train is one of {}, not '{}'",
                fmt::join(std::views::transform(optimizers(), &Optimizer::name), ", "), name);
  }
  StepOptions step{&*found, found->defaults};
  for (const auto& [key, value] : parseSettings("--train " + name, text)) {
    if (!step.settings.contains(key)) {
      refuseUsage("--train {} has no setting '{}'\n  it has: {}", name, key,
                  fmt::join(std::views::keys(step.settings), ", "));
    }
    const double amount = step.settings[key] = parseAmount(key, value);
    const bool isShare = key.starts_with("beta") || key == "rho" || key == "alpha";
    if (isShare && amount >= 1) refuseUsage("{} must be below 1, and is {}", key, value);
  }
  return step;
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
