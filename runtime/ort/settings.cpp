#include "runtime/ort/settings.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <sstream>

namespace salicon::ort {
namespace {

struct FlagOfOption {
  std::string_view option;
  std::string_view flag;
  /// The flag is given once for each item between commas.
  bool isList = false;
};

/// Those that leave the inputs and the outputs as they are.
constexpr FlagOfOption kFlags[] = {
    {"arch", "arch"},          {"dims", "dim", true},      {"memory_limit", "memory-limit"},
    {"nvcc", "nvcc"},          {"precision", "precision"}, {"quantize", "quantize"},
    {"shapes", "shape", true}, {"target", "target"},       {"tuning", "tuning"}};

int countIn(const std::string& option, const std::string& text) {
  int count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error == std::errc() && end == text.data() + text.size() && count >= 0) return count;
  throw std::invalid_argument("the option '" + option + "' takes a number, not '" + text + "'");
}

void addFlags(const std::string& option, const std::string& text, Words& flags) {
  const auto* known = std::ranges::find(kFlags, option, &FlagOfOption::option);
  if (known == std::end(kFlags)) {
    std::string message =
        std::string(kProviderName) + " has no option '" + option + "'\n  it has: ";
    for (const FlagOfOption& each : kFlags) (message += each.option) += ", ";
    throw std::invalid_argument(message + "device_id, simulate, threads");
  }
  std::istringstream items(text);
  for (std::string item; std::getline(items >> std::ws, item, known->isList ? ',' : '\0');)
    flags.push_back("--" + std::string(known->flag) + "=" + item);
}

}  // namespace

Settings Settings::of(const OrtSessionOptions* options) {
  constexpr std::string_view kPrefix = "ep.saliconexecutionprovider.";
  OrtKeyValuePairs* entries = nullptr;
  Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(options, &entries));
  const auto pairs = Ort::KeyValuePairs(entries).GetKeyValuePairs();
  Settings settings;
  for (const auto& [key, text] : std::map(pairs.begin(), pairs.end())) {
    if (key == "ep.context_enable") settings.savesContext = text == "1";
    if (!key.starts_with(kPrefix)) continue;
    const std::string option = key.substr(kPrefix.size());
    if (option == "threads") {
      settings.threads = countIn(option, text);
    } else if (option == "device_id") {
      settings.device = countIn(option, text);
    } else if (option == "simulate") {
      settings.simulates = countIn(option, text) != 0;
    } else {
      addFlags(option, text, settings.flags);
    }
  }
  return settings;
}

}  // namespace salicon::ort
