#include "tools/saliconc/flags/compile_flags.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <set>

#include "frontend/outline.h"
#include "tools/compiler/depfile.h"
#include "tools/options/usage_error.h"
#include "tools/saliconc/flags/flag_values.h"

namespace salicon {
namespace {

std::string keyOf(const std::string& text) { return text.substr(0, text.find('=')); }

void readFlags(Flag::Scope scope, const GivenFlags& given, CompileOptions& options,
               EntryOptions& entry) {
  for (const Flag& flag : flagTable()) {
    if (flag.scope == scope && flag.read && given.contains(flag.name)) {
      flag.read(given.at(flag.name), options, entry);
    }
  }
}

void recordFlags(Flag::Scope scope, const GivenFlags& given, std::vector<OptionValue>& recorded) {
  for (const Flag& flag : flagTable()) {
    if (flag.scope != scope || flag.recorded == Flag::Recorded::No || !given.contains(flag.name))
      continue;
    FlagTexts texts = given.at(flag.name);
    if (flag.arity != Flag::Arity::Repeated) texts = {fmt::to_string(fmt::join(texts, ","))};
    for (const std::string& text : texts) {
      recorded.push_back({std::string(flag.name),
                          flag.recorded == Flag::Recorded::Keys ? keyOf(text) + "=..." : text});
    }
  }
}

/// Reads `--entry NAME[=MODEL]`.
void nameEntry(const std::string& text, CompileOptions& options, EntryOptions& entry) {
  const std::string name = keyOf(text);
  entry.model = name == text ? options.entries[0].model.string() : text.substr(name.size() + 1);
  if (entry.model.empty()) refuseUsage("--entry takes NAME or NAME=MODEL, not '{}'", text);
  entry.name = name;
  options.recorded.push_back({"entry", name});
}

/// A later entry's own flags, with those of the first entry that carry over to its model.
GivenFlags withInherited(GivenFlags own, const CompileFlags& flags, const std::string& model) {
  const bool isSameModel = model == flags.model;
  if (!own.contains("train")) own.try_emplace("mode", FlagTexts{"eval"});
  if (isSameModel && flags.given.contains("keep-fp32")) own.insert(*flags.given.find("keep-fp32"));

  // `--output` may cut away inputs, and then only their dimensions may still be named.
  std::set<std::string> inputs;
  std::set<std::string> dimensions;
  for (const OutlinedTensor& input : outlineModel(model).inputs) {
    if (!own.contains("output")) inputs.insert(input.name);
    for (const auto& extent : input.shape.value_or(OutlinedShape())) dimensions.insert(extent.name);
  }
  const auto inherit = [&](std::string_view flag, const auto& isWanted) {
    for (const std::string& text : textsOf(flags.given, flag)) {
      const std::string key = keyOf(text);
      if (isWanted(key) && std::ranges::count(own[flag], key, keyOf) == 0)
        own[flag].push_back(text);
    }
  };
  const auto isInput = [&](const std::string& name) { return inputs.contains(name); };
  inherit("shape", isInput);
  inherit("const", isInput);
  inherit("dim", [&](const std::string& name) { return isSameModel || dimensions.contains(name); });
  return own;
}

}  // namespace

FlagTexts textsOf(const GivenFlags& given, std::string_view flag) {
  const auto found = given.find(flagNamed(flag).name);
  return found == given.end() ? FlagTexts() : found->second;
}

std::vector<std::filesystem::path> filesReadFor(const CompileFlags& flags,
                                                const CompileOptions& options) {
  std::vector<std::filesystem::path> files;
  if (const auto& encoder = options.entries.front().import.encoder; !encoder.empty())
    std::ranges::copy(filesOfModel(encoder), std::back_inserter(files));
  for (size_t index = 0; index < options.entries.size(); ++index) {
    std::ranges::copy(filesOfModel(options.entries[index].model), std::back_inserter(files));
    const GivenFlags& given = index == 0 ? flags.given : flags.entries[index - 1];
    for (const auto& [name, path] : parseAssignments("--const", textsOf(given, "const"))) {
      files.emplace_back(path);
    }
  }
  for (const Plugin& plugin : options.entries.front().import.plugins)
    std::ranges::copy(plugin.filesRead, std::back_inserter(files));
  for (const char* flag : {"tuning", "calibrate"})
    std::ranges::copy(textsOf(flags.given, flag), std::back_inserter(files));
  return files;
}

CompileOptions parseCompileOptions(const CompileFlags& flags) {
  const char* verify = std::getenv("SALICON_VERIFY");
  CompileOptions options = {
      .library = "lib" + std::filesystem::path(flags.model).stem().string() + ".so",
      .entries = std::vector<EntryOptions>(1 + flags.entries.size()),
      .verifyPasses = verify && std::string_view(verify) == "1"};
  EntryOptions& first = options.entries.front();
  first.model = flags.model;
  readFlags(Flag::Scope::Library, flags.given, options, first);
  readFlags(Flag::Scope::Entry, flags.given, options, first);
  recordFlags(Flag::Scope::Entry, flags.given, options.recorded);
  recordFlags(Flag::Scope::Library, flags.given, options.recorded);
  for (size_t index = 1; const GivenFlags& own : flags.entries) {
    EntryOptions& entry = options.entries[index++];
    nameEntry(own.at("entry").front(), options, entry);
    const GivenFlags given = withInherited(own, flags, entry.model);
    readFlags(Flag::Scope::Entry, given, options, entry);
    recordFlags(Flag::Scope::Entry, given, options.recorded);
  }
  return options;
}

}  // namespace salicon
