#include "tools/saliconc/compile.h"

#include <algorithm>
#include <cstdlib>

#include "backend/toolchain/files.h"
#include "tools/compiler/compiler.h"
#include "tools/compiler/depfile.h"
#include "tools/options/flag_words.h"
#include "tools/options/text.h"
#include "tools/options/usage_error.h"
#include "tools/saliconc/commands.h"
#include "tools/saliconc/entry_flags.h"
#include "tools/saliconc/flag_values.h"
#include "tools/saliconc/training_flags.h"
#include "tools/tensor_files/tensor_file.h"

namespace salicon {
namespace {

namespace fs = std::filesystem;

Precision parsePrecision(const std::string& name) {
  for (const auto& [word, precision] : kPrecisions) {
    if (name == word) return precision;
  }
  refuseUsage("--precision is model, tf32, fp16 or bf16, not '{}'", name);
}

std::pair<std::string, DType> parsePortType(const std::string& text) {
  const size_t sign = text.rfind('=');
  for (const auto& [word, dtype] : kPortTypes) {
    if (sign != std::string::npos && text.substr(sign + 1) == word)
      return {text.substr(0, sign), dtype};
  }
  refuseUsage("--io-type is a pattern, '=' and fp16, bf16 or fp32, not '{}'", text);
}

bool parseExternalWeights(const std::string& place) {
  if (place != "embedded" && place != "external") {
    refuseUsage("--weights is embedded or external, not '{}'", place);
  }
  return place == "external";
}

std::vector<NamedValues> parseVariants(const std::vector<std::string>& texts) {
  std::vector<NamedValues> variants;
  variants.reserve(texts.size());
  for (const std::string& text : texts) variants.push_back(parseExtents("--tune-for", text));
  return variants;
}

ImportOptions parseImportOptions(const CompileFlags& flags) {
  ImportOptions options;
  for (const auto& [name, text] : parseAssignments("--dim", flags.dimensions)) {
    options.dimensions[name] = parseBounds("--dim", text);
  }
  for (const auto& [name, text] : parseAssignments("--shape", flags.shapes)) {
    options.shapes[name] = parseShape("--shape", text);
  }
  for (const auto& [name, path] : parseAssignments("--const", flags.constants)) {
    options.constants[name] = readTensorFile(path, name);
  }
  for (const std::string& text : flags.state)
    options.state.push_back(parseRenaming("--state", text));
  for (const std::string& name : flags.outputs) {
    if (std::ranges::count(flags.outputs, name) > 1) refuseUsage("--output gives '{}' twice", name);
    if (name.ends_with(".so")) {
      throw Error(ErrorCode::Usage, "--output names a tensor of the model")
          .withOption({"o", name}, "to name the library");
    }
  }
  options.outputs = flags.outputs;
  options.mode = parseMode(flags.training.mode);
  for (const std::string& text : flags.portTypes) options.portTypes.push_back(parsePortType(text));
  if (!flags.keptInFp32.empty() && flags.precision == "model") {
    refuseUsage("--keep-fp32 leaves nodes out of --precision, which is not given");
  }
  options.keptInFp32 = flags.keptInFp32;
  return options;
}

fs::path libraryPath(const CompileFlags& flags) {
  if (flags.library.empty()) return "lib" + fs::path(flags.model).stem().string() + ".so";
  // The suffix also keeps the library from replacing the model, the header or the report.
  const std::string name = fs::path(flags.library).filename();
  if (!name.ends_with(".so") && !name.ends_with(".a") && name.find(".so.") == std::string::npos) {
    refuseUsage("-o names a library such as libmodel.so or libmodel.a, not '{}'", flags.library);
  }
  return flags.library;
}

bool isSetInEnvironment(const char* name) {
  const char* value = std::getenv(name);
  return value && std::string_view(value) == "1";
}

std::vector<CompileOptions> parseEntries(const CompileFlags& flags) {
  std::vector<CompileOptions> entries;
  for (const CompileFlags& given : flags.entries) {
    if (!flags.state.empty()) refuseUsage("--state is for a library of one entry");
    const CompileFlags entry = completeEntry(flags, given);
    if (entry.entry == flags.entry ||
        std::ranges::count(entries, entry.entry, &CompileOptions::entry) > 0) {
      refuseUsage("--entry names '{}', which the library already has", entry.entry);
    }
    entries.push_back(parseCompileOptions(entry));
  }
  return entries;
}

std::vector<fs::path> filesReadFor(const CompileFlags& flags) {
  std::vector<fs::path> files = filesOfModel(flags.model);
  for (const auto& [name, path] : parseAssignments("--const", flags.constants)) {
    files.emplace_back(path);
  }
  for (const CompileFlags& entry : flags.entries) {
    std::ranges::copy(filesReadFor(completeEntry(flags, entry)), std::back_inserter(files));
  }
  return files;
}

}  // namespace

CompileOptions parseCompileOptions(const CompileFlags& flags) {
  if (!flags.report.empty() && !flags.report.ends_with(".json") &&
      !flags.report.ends_with(".html")) {
    refuseUsage("--report names a .json or an .html file, not '{}'", flags.report);
  }
  return {.entry = flags.entry,
          .model = flags.model,
          .library = libraryPath(flags),
          .import = parseImportOptions(flags),
          .training = parseTrainingOptions(flags.training, flags.entry),
          .target = {flags.target, flags.archs, flags.nvcc},
          .precision = parsePrecision(flags.precision),
          .assumptions = flags.assumptions,
          .variants = parseVariants(flags.variants),
          .memoryLimit = flags.memoryLimit
                             ? std::optional(parseBytes("--memory-limit", *flags.memoryLimit))
                             : std::nullopt,
          .externalWeights = parseExternalWeights(flags.weights),
          .offersToCudnn = flags.cudnn,
          .report = flags.report,
          .sourceFolder = flags.sourceFolder,
          .verifyStages = isSetInEnvironment("SALICON_VERIFY"),
          .printStages = flags.printIr,
          .entries = parseEntries(flags)};
}

void compileCommand(const CompileFlags& flags) {
  const CompileOptions options = parseCompileOptions(flags);
  StagedFiles depfile;
  if (!flags.depfile.empty()) {
    const std::string rule = dependencyRule(options.library, filesReadFor(flags));
    writeFile(depfile.stage(flags.depfile), rule);
  }
  const std::string summary = compile(options);
  depfile.commit();
  fmt::print(stderr, "{}", printable(summary));
}

}  // namespace salicon
