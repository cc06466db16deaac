#include "tools/repack/repack.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <fstream>

#include "backend/package/description.h"
#include "backend/package/weights.h"
#include "backend/toolchain/elf_file.h"
#include "ir/eval/evaluator.h"
#include "ir/eval/weight_properties.h"
#include "ir/graph/text/text.h"
#include "ir/support/digest.h"
#include "ir/support/error.h"
#include "runtime/core/weights_file.h"
#include "tools/repack/new_values.h"

namespace salicon {
namespace {

namespace fs = std::filesystem;

std::string readRecipes(const fs::path& library) {
  if (!readDescription(library)) {
    const bool exists = fs::exists(library);
    refuse(exists ? ErrorCode::InvalidFile : ErrorCode::FileAccess, "{} {}", library.string(),
           exists ? "is not a library" : "does not exist");
  }
  if (std::optional<std::string> recipes = ElfFile(library).section(kRecipesSection))
    return std::move(*recipes);
  throw Error(ErrorCode::OptionMismatch, "the weights of {} cannot be replaced", library.string())
      .withOption({"weights", "replaceable"}, "when compiling it");
}

std::string_view requirementOf(WeightProperty property) {
  switch (property) {
    case WeightProperty::Zero:
      return "a zero point that was 0 when compiling must stay so";
    case WeightProperty::Finite:
      return "a scale that is folded into a convolution must be finite";
    case WeightProperty::SevenBits:
      return "weights that were from -64 to 64 when compiling must stay so";
    case WeightProperty::SmallQuadSums:
      return "weights whose products summed within 16 bits when compiling must still do so";
    case WeightProperty::Equal:
      return "a table and the layer that is tied to it must stay equal";
  }
  internalError("unknown property of weights");
}

class Packer {
 public:
  /// `compiled` is the file of weights that was written with the library.
  Packer(const Recipes& recipes, const NewValues& values, fs::path compiled)
      : recipes_(recipes), values_(values), compiled_(std::move(compiled)) {}

  void checkGuards() const {
    for (const std::string& parameter : values_.changed()) {
      if (!recipes_.parameters.at(parameter).isPinned) continue;
      throw Error(ErrorCode::WeightsMismatch,
                  "{} has changed, and its value is compiled into the kernels",
                  values_.nameOf(parameter))
          .withAdvice("compile this model");
    }
    for (const auto& [test, formulas] : recipes_.guards) {
      std::vector<std::string> names;
      for (const Recipes::Formula& formula : formulas) {
        for (const std::string& parameter : parametersIn(formula)) {
          if (values_.isChanged(parameter)) names.push_back(values_.nameOf(parameter));
        }
      }
      if (names.empty()) continue;
      std::vector<Tensor> tensors(formulas.size());
      std::ranges::transform(formulas, tensors.begin(),
                             [&](const auto& it) { return compute(it); });
      if (passes(test, tensors)) continue;
      throw Error(ErrorCode::WeightsMismatch, "the kernels are not right for {}: {}",
                  fmt::join(names, " and "), requirementOf(test.property))
          .withAdvice("compile this model");
    }
  }

  Tensor pack(const Recipes::Stored& stored) const {
    const std::vector<std::string> parameters = parametersIn(stored.formula);
    const auto isMissing = [&](const std::string& it) { return !values_.find(it); };
    const auto isChanged = [&](const std::string& it) { return values_.isChanged(it); };
    const auto missing = std::ranges::find_if(parameters, isMissing);
    if (missing == parameters.end() || std::ranges::any_of(parameters, isChanged))
      return compute(stored.formula);

    Tensor bytes(DType::U8, {stored.bytes});
    std::ifstream file(compiled_, std::ios::binary);
    file.seekg(kSaliconWeightsOffset + stored.offset);
    file.read(reinterpret_cast<char*>(bytes.mutableData()), stored.bytes);
    if (file && digestOf(bytes.view()) == stored.digest) return bytes;
    refuseMissing(*missing, compiled_.string() + " does not have it as it was compiled");
  }

 private:
  static std::vector<std::string> parametersIn(const Recipes::Formula& formula) {
    std::vector<std::string> names;
    const Graph graph = parseGraph(formula.graph);
    for (Value input : graph.inputs()) names.push_back(input->as<Input>()->name);
    std::erase(names, "");
    return names;
  }

  [[noreturn]] void refuseMissing(const std::string& parameter, const std::string& why) const {
    throw Error(ErrorCode::WeightsMismatch, "no file gives {}, and {}", values_.nameOf(parameter),
                why)
        .withAdvice("name the model too: saliconc repack LIB MODEL CHECKPOINT");
  }

  Tensor compute(const Recipes::Formula& formula) const {
    const Graph graph = parseGraph(formula.graph);
    std::vector<Tensor> inputs;
    for (auto literal = formula.literals.begin(); Value input : graph.inputs()) {
      const std::string& name = input->as<Input>()->name;
      const Tensor* value = name.empty() ? &*literal++ : values_.find(name);
      if (!value) refuseMissing(name, "it is folded with a weight that has changed");
      inputs.push_back(*value);
    }
    return evaluate(graph, inputs).front();
  }

  const Recipes& recipes_;
  const NewValues& values_;
  fs::path compiled_;
};

}  // namespace

Repacked repack(const fs::path& library, std::span<const std::string> sources,
                const fs::path& destination) {
  const std::string encoded = readRecipes(library);
  const Recipes recipes = decodeRecipes(encoded);
  NewValues values(recipes);
  for (const std::string& source : sources) values.add(source);
  const Packer packer(recipes, values, fs::canonical(library).parent_path() / recipes.weightsFile);
  packer.checkGuards();

  const auto fill = [&](const Blob::Write& write) {
    for (const Recipes::Stored& stored : recipes.stored) write(stored.offset, packer.pack(stored));
  };
  StagedFiles files;
  writeWeightsFile({recipes.blobBytes, fill}, digestOf(encoded), files.stage(destination));
  files.commit();
  return {recipes.parameters.size(), values.changed().size()};
}

}  // namespace salicon
