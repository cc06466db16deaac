#include "tools/repack/new_values.h"

#include <algorithm>

#include "frontend/import.h"
#include "ir/eval/evaluator.h"
#include "ir/support/digest.h"
#include "ir/support/error.h"
#include "tools/tensor_files/checkpoint.h"

namespace salicon {
namespace {

using Part = ModelStructure::Part;

size_t partsInCommon(const ModelStructure& lhs, const ModelStructure& rhs) {
  return std::ranges::mismatch(lhs.parts, rhs.parts, {}, &Part::digest, &Part::digest).in1 -
         lhs.parts.begin();
}

[[noreturn]] void refuseGraph(const ModelStructure& given, const ModelStructure& compiled) {
  // Each ends with its opsets, so neither is the start of the other.
  const size_t at = partsInCommon(given, compiled);
  const std::string& theirs = given.parts.at(at).description;
  const std::string& ours = compiled.parts.at(at).description;
  throw Error(ErrorCode::WeightsMismatch, "the graph differs from the library's at {}{}", theirs,
              theirs == ours ? "" : "\n  there the library has " + ours)
      .withAdvice("export it as the first was exported, or compile it");
}

/// What an optimiser keeps is named ENTRY/KIND or ENTRY/KIND/WEIGHT.
bool isStateOfTraining(const std::string& name) {
  return name == "random_state" || (name.find('/') != std::string::npos && !name.starts_with('/'));
}

}  // namespace

const Recipes::Model& NewValues::modelLike(const ModelStructure& structure) {
  const auto likeness = [&](const Recipes::Model& model) {
    return std::pair(partsInCommon(structure, model.structure), !matched_.contains(&model));
  };
  const Recipes::Model& best = *std::ranges::max_element(recipes_.models, {}, likeness);
  matched_.insert(&best);
  return best;
}

void NewValues::addModel(const std::filesystem::path& path) {
  std::map<std::string, Tensor> given;
  const ModelStructure structure = readStructure(path, given);
  const auto& [scope, compiled] = modelLike(structure);
  // A weight of another shape is a better reason than the shapes of the outputs that follow from
  // it.
  constexpr size_t kLastParts = 2;
  const size_t common = partsInCommon(structure, compiled);
  if (common + kLastParts < structure.parts.size() ||
      structure.reads.size() != compiled.reads.size())
    refuseGraph(structure, compiled);

  std::map<std::string, std::string> sources;
  for (size_t place = 0; const std::string& name : structure.reads) {
    const std::string parameter = scope + compiled.reads[place++];
    const auto [source, isFirst] = sources.try_emplace(parameter, name);
    if (isFirst) set(parameter, name, given.at(name));
    const Tensor& first = given.at(source->second);
    if (source->second == name ||
        (first.type() == given.at(name).type() && first.view() == given.at(name).view())) {
      continue;
    }
    throw Error(ErrorCode::WeightsMismatch,
                "'{}' and '{}' differ, and were one tensor when the library was compiled",
                source->second, name)
        .withAdvice("compile this model, whose weights the exporter has kept apart");
  }
  if (common < structure.parts.size()) refuseGraph(structure, compiled);
}

void NewValues::addCheckpoint(const std::filesystem::path& path) {
  bool hasAny = false;
  for (const auto& [name, value] : readCheckpoint(path)) {
    bool isKnown = false;
    for (const Recipes::Model& model : recipes_.models) {
      const auto parameter = recipes_.parameters.find(model.scope + name);
      if (parameter == recipes_.parameters.end()) continue;
      // A variable is trained in F32, whatever its initializer's type.
      const DType dtype = parameter->second.dtype;
      set(parameter->first, name,
          isFloat(dtype) && isFloat(value.dtype()) ? convert(value, dtype) : value);
      hasAny = isKnown = true;
    }
    if (isKnown || !isFloat(value.dtype()) || isStateOfTraining(name)) continue;
    throw Error(ErrorCode::WeightsMismatch, "the library has no weight '{}'", name)
        .withAdvice("compile the library from the file that was trained");
  }
  if (!hasAny) refuse(ErrorCode::WeightsMismatch, "it has none of the library's weights");
}

void NewValues::set(const std::string& parameter, const std::string& nameInFile,
                    const Tensor& value) {
  const Recipes::Parameter& compiled = recipes_.parameters.at(parameter);
  if (const TensorType type{compiled.dtype, toShape(compiled.shape)}; value.type() != type) {
    refuse(ErrorCode::WeightsMismatch, "'{}' is {}, and the library takes {}", nameInFile,
           toString(value.type()), toString(type));
  }
  values_[parameter] = {nameInFile, value};
  changed_.erase(parameter);
  if (digestOf(value.view()) != compiled.digest) changed_.insert(parameter);
}

const Tensor* NewValues::find(const std::string& parameter) const {
  if (values_.contains(parameter)) return &values_.at(parameter).second;
  const std::optional<Tensor>& kept = recipes_.parameters.at(parameter).value;
  return kept ? &*kept : nullptr;
}

std::string NewValues::nameOf(const std::string& parameter) const {
  return fmt::format("'{}'", values_.contains(parameter) ? values_.at(parameter).first : parameter);
}

}  // namespace salicon
