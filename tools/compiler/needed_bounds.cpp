#include "tools/compiler/needed_bounds.h"

#include <algorithm>

#include "frontend/boundary/data_bounds.h"
#include "frontend/outline.h"
#include "ir/support/error.h"

namespace salicon {
namespace {

/// Ranges, since no one size suits every model.
void guessInputBounds(const ModelOutline& outline, Fix& fix, ImportOptions& options) {
  const Interval guess{options.state.empty() ? 1 : 0, 512};
  for (auto& [option, value, key] : fix.options) {
    if (option != "dim" || value != "1") continue;
    const auto proven = outline.provenDimensions.find(key);
    const bool isProven = proven != outline.provenDimensions.end();
    if (isProven) value = std::to_string(proven->second);
    options.dimensions[key] = isProven ? Interval{proven->second, proven->second} : guess;
  }
  for (const OutlinedTensor& input : outline.inputs) {
    const auto namesIt = [&](const OptionValue& it) {
      return it.option == "shape" && it.key == input.name;
    };
    if (std::ranges::none_of(fix.options, namesIt)) continue;
    for (const auto& [size, name] : input.shape.value_or(OutlinedShape())) {
      options.shapes[input.name].push_back(size ? Interval{*size, *size}
                                           : options.dimensions.contains(name)
                                               ? options.dimensions.at(name)
                                               : guess);
    }
  }
}

}  // namespace

void nameAllNeededBounds(Diagnostic& refusal, const EntryOptions& entry) {
  if (refusal.code != ErrorCode::UnboundedDimension || refusal.fixes.empty()) return;
  Fix& fix = refusal.fixes.front();
  ImportOptions options = entry.import;
  const bool asksForData = guessDataBounds(refusal, options.dimensions);
  if (!asksForData) guessInputBounds(outlineModel(entry.model), fix, options);
  const std::map<std::string, Interval> named = options.dimensions;
  for (bool goesOn = true; goesOn;) {
    try {
      importModel(entry.model, options);
      goesOn = false;
    } catch (const Error& error) {
      goesOn = guessDataBounds(error.diagnostic, options.dimensions);
    }
  }
  for (const auto& [name, bounds] : options.dimensions) {
    if (!named.contains(name)) fix.options.push_back({"dim", "0..N", name});
  }
  if (!asksForData && options.dimensions.size() > named.size())
    fix.advice += ", and for each N the most that a size from data can be";
}

}  // namespace salicon
