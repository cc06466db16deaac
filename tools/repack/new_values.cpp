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

[[noreturn]] void refuseAmbiguous(const std::string& subject, const Recipes::Model& one,
                                  const Recipes::Model& other) {
  throw Error(ErrorCode::WeightsMismatch, "{} fits both '{}' and '{}'", subject, one.name,
              other.name)
      .withAdvice(fmt::format("say which, as in {}=FILE", other.name));
}

const Recipes::Model& modelLike(const ModelStructure& structure,
                                std::span<const Recipes::Model> candidates) {
  const auto likeness = [&](const Recipes::Model& it) {
    return partsInCommon(structure, it.structure);
  };
  const Recipes::Model& best = *std::ranges::max_element(candidates, {}, likeness);
  for (const Recipes::Model& other : candidates) {
    if (&other != &best && likeness(other) == structure.parts.size())
      refuseAmbiguous("its graph", best, other);
  }
  return best;
}

}  // namespace

void NewValues::add(const std::string& source) {
  Models candidates = recipes_.models;
  std::filesystem::path path = source;
  for (const Recipes::Model& model : recipes_.models) {
    if (!source.starts_with(model.name + "=")) continue;
    candidates = {&model, 1};
    path = source.substr(model.name.size() + 1);
  }
  try {
    isCheckpoint(path) ? addCheckpoint(path, candidates) : addModel(path, candidates);
  } catch (Error& error) {
    if (error.diagnostic.code == ErrorCode::WeightsMismatch)
      error.diagnostic.message.insert(0, path.string() + ": ");
    throw;
  }
}

void NewValues::addModel(const std::filesystem::path& path, Models candidates) {
  std::map<std::string, Tensor> given;
  const ModelStructure structure = readStructure(path, given);
  const Recipes::Model& model = modelLike(structure, candidates);
  const ModelStructure& compiled = model.structure;
  // A weight of another shape is a better reason than the outputs' shapes that follow from it.
  constexpr size_t kLastParts = 2;
  const size_t common = partsInCommon(structure, compiled);
  if (common + kLastParts < structure.parts.size() ||
      structure.reads.size() != compiled.reads.size())
    refuseGraph(structure, compiled);

  std::map<std::string, std::string> sources;
  for (size_t place = 0; const std::string& name : structure.reads) {
    const std::string parameter = recipes_.parameterOf(model, compiled.reads[place++]);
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
  // One that no node reads may be a library's output.
  for (const auto& [name, value] : given) {
    const std::string parameter = recipes_.parameterOf(model, name);
    if (recipes_.parameters.contains(parameter) && !sources.contains(parameter))
      set(parameter, name, value);
  }
}

void NewValues::addCheckpoint(const std::filesystem::path& path, Models candidates) {
  const std::map<std::string, Tensor> checkpoint = readCheckpoint(path);
  bool hasAny = false;
  for (const auto& [name, value] : checkpoint) {
    const Recipes::Model* owner = nullptr;
    for (const Recipes::Model& model : candidates) {
      if (!recipes_.parameters.contains(recipes_.parameterOf(model, name))) continue;
      if (owner && !recipes_.variables.contains(name))
        refuseAmbiguous("'" + name + "'", *owner, model);
      owner = &model;
    }
    if (!owner) {
      if (!isFloat(value.dtype()) || isStateOfStep(name, checkpoint)) continue;
      throw Error(ErrorCode::WeightsMismatch, "the library has no weight '{}'", name)
          .withAdvice("compile the library from the file that was trained");
    }
    // A variable is trained in F32, whatever its initializer's type.
    const std::string parameter = recipes_.parameterOf(*owner, name);
    const DType dtype = recipes_.parameters.at(parameter).dtype;
    set(parameter, name, isFloat(dtype) && isFloat(value.dtype()) ? convert(value, dtype) : value);
    hasAny = true;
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
