#include "tools/saliconc/entry_flags.h"

#include <algorithm>
#include <cctype>
#include <functional>
#include <set>

#include "frontend/outline.h"
#include "tools/options/usage_error.h"

namespace salicon {
namespace {

/// Adds each "NAME=..." among `given` whose name is wanted, unless `own` sets that itself.
void inherit(std::vector<std::string>& own, const std::vector<std::string>& given,
             const std::function<bool(const std::string&)>& isWanted) {
  const auto nameOf = [](const std::string& text) { return text.substr(0, text.find('=')); };
  for (const std::string& text : given) {
    if (isWanted(nameOf(text)) && std::ranges::count(own, nameOf(text), nameOf) == 0) {
      own.push_back(text);
    }
  }
}

}  // namespace

CompileFlags completeEntry(const CompileFlags& first, const CompileFlags& entry) {
  CompileFlags flags = first;
  flags.entries.clear();
  const size_t sign = entry.entry.find('=');
  flags.entry = entry.entry.substr(0, sign);
  if (sign != std::string::npos) flags.model = entry.entry.substr(sign + 1);
  const auto isWordLetter = [](unsigned char it) { return std::isalnum(it) != 0 || it == '_'; };
  if (flags.entry.empty() || flags.model.empty() ||
      !std::ranges::all_of(flags.entry, isWordLetter)) {
    refuseUsage("--entry takes NAME or NAME=MODEL, with a name of letters, digits and _, not '{}'",
                entry.entry);
  }
  flags.training = entry.training;
  if (flags.training.mode.empty() && flags.training.optimizer.empty()) flags.training.mode = "eval";
  if (flags.model != first.model || !entry.keptInFp32.empty()) flags.keptInFp32 = entry.keptInFp32;
  flags.outputs = entry.outputs;
  flags.portTypes = entry.portTypes;
  flags.assumptions = entry.assumptions;
  flags.variants = entry.variants;
  flags.dimensions = entry.dimensions;
  flags.shapes = entry.shapes;
  flags.constants = entry.constants;

  // `--output` may cut away inputs, and then only their dimensions may still be named.
  std::set<std::string> inputs;
  std::set<std::string> dimensions;
  for (const OutlinedTensor& input : outlineModel(flags.model).inputs) {
    if (flags.outputs.empty()) inputs.insert(input.name);
    for (const auto& extent : input.shape.value_or(OutlinedShape())) dimensions.insert(extent.name);
  }
  const auto isInput = [&](const std::string& name) { return inputs.contains(name); };
  inherit(flags.shapes, first.shapes, isInput);
  inherit(flags.constants, first.constants, isInput);
  inherit(flags.dimensions, first.dimensions, [&](const std::string& name) {
    return flags.model == first.model || dimensions.contains(name);
  });
  return flags;
}

}  // namespace salicon
