// The commands behind InferenceSession and the provider for onnxruntime.
#include "tools/specialize/specialize.h"

#include <fmt/ranges.h>

#include "backend/package/library.h"
#include "backend/toolchain/cache.h"
#include "backend/toolchain/fatbin.h"
#include "backend/toolchain/files.h"
#include "backend/toolchain/toolchain.h"
#include "frontend/partition.h"
#include "ir/support/error.h"
#include "tools/options/text.h"
#include "tools/saliconc/commands/commands.h"
#include "tools/saliconc/console/messages.h"

namespace salicon {
namespace {

std::string keyOfLibraries(const SpecializeFlags& flags, const CompileFlags& compile,
                           const CompileOptions& options) {
  std::vector<std::string> texts{flags.isStrict ? "strict" : ""};
  for (const auto& [option, value, key] : options.recorded)
    texts.insert(texts.end(), {option, value, key});
  for (const Target& target : chooseTarget(options.target).targets) {
    texts.push_back(archName(target));
    if (std::holds_alternative<CudaTarget>(target))
      texts.push_back(identityOfNvcc(findToolchain(target, options.target.nvcc)));
  }
  return cacheKeyOf(texts, filesReadFor(compile, options));
}

/// The widest that the shapes give each named dimension.
std::map<std::string, Interval> impliedBy(const ImportOptions& options, const ModelOutline& model) {
  std::map<std::string, Interval> implied;
  for (const OutlinedTensor& input : model.inputs) {
    const auto given = options.shapes.find(input.name);
    const OutlinedShape shape = input.shape.value_or(OutlinedShape());
    if (given == options.shapes.end() || given->second.size() != shape.size()) continue;
    for (size_t axis = 0; const Interval range : given->second) {
      Interval& widest = implied.emplace(shape[axis++].name, range).first->second;
      widest = hullOf(widest, range);
    }
  }
  implied.erase("");
  return implied;
}

/// The flags have the bounds of the whole model.
void keepOwnBounds(CompileFlags& flags, const std::vector<std::string>& implied) {
  const ModelOutline part = outlineModel(flags.model);
  const auto nameIn = [](const std::string& text) { return text.substr(0, text.rfind('=')); };
  std::erase_if(flags.given["shape"], [&](const std::string& it) {
    return std::ranges::count(part.inputs, nameIn(it), &OutlinedTensor::name) == 0;
  });
  const auto own = impliedBy(parseCompileOptions(flags).entries.front().import, part);
  FlagTexts& dimensions = flags.given["dim"];
  for (const std::string& each : implied) {
    if (!own.contains(nameIn(each)) && std::ranges::count(dimensions, nameIn(each), nameIn) == 0)
      dimensions.push_back(each);
  }
  std::erase_if(dimensions,
                [&](const std::string& it) { return !part.boundable.contains(nameIn(it)); });
}

}  // namespace

void specializeCommand(const SpecializeFlags& flags) {
  CompileFlags base = flags.compile;
  base.given["weights"] = {"embedded"};
  if (flags.isPart) keepOwnBounds(base, flags.implied);
  const CompileOptions options = parseCompileOptions(base);

  LibraryRequest request{
      .refused = flags.refused, .reasons = flags.reasons, .isStrict = flags.isStrict};
  if (!flags.run.empty()) {
    const CompileFlags run{.model = base.model, .given = {{"shape", flags.run}}};
    request.run = parseCompileOptions(run).entries.front().import.shapes;
  }
  for (const char* flag : {"report", "emit-source", "print-ir"})
    request.alwaysCompiles |= base.given.contains(flag);

  const BoundsPolicy policy(outlineModel(base.model).inputs, options.entries.front().import);
  const std::string key = keyOfLibraries(flags, base, options);
  LibraryCache cache(key);
  const Workspace workspace;
  const auto compileWith = [&](const std::vector<std::pair<std::string, std::string>>& more) {
    CompileFlags all = base;
    for (const auto& [flag, text] : more) all.given[flagNamed(flag).name].push_back(text);
    CompileOptions bounded = parseCompileOptions(all);
    bounded.library = workspace.file("libmodel.so");
    CompileResult result = compile(base.model, std::move(bounded));
    if (keyOfLibraries(flags, base, options) != key)
      refuse(ErrorCode::FileAccess, "one of the model's files changed while it was being compiled");
    if (result.artifact) printSummary(result.artifact->summary);
    return result;
  };
  fmt::print("{}", specialize(request, policy, cache, compileWith).string());
}

void partitionCommand(const CompileFlags& flags) {
  const CompileOptions options = parseCompileOptions(flags);
  const auto describe = [&] {
    const auto [parts, reasons] = partitionModel(flags.model, options.entries.front().import);
    std::string text;
    for (const std::vector<int>& part : parts)
      text += fmt::format("part {}\n", fmt::join(part, " "));
    for (std::string reason : reasons) {
      std::ranges::replace(reason, '\n', ' ');
      text += fmt::format("left {}\n", printable(reason));
    }
    for (const auto& [name, range] :
         impliedBy(options.entries.front().import, outlineModel(flags.model)))
      text += fmt::format("implied {}={}..{}\n", name, range.min, range.max);
    return text;
  };
  fmt::print("{}", cached({"partition", keyOfLibraries({}, flags, options)}, describe));
}

}  // namespace salicon
