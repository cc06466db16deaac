#include "tools/repack/recording.h"

#include "backend/package/weights.h"
#include "backend/package/weights_layout.h"
#include "frontend/import.h"
#include "ir/graph/builder.h"
#include "ir/graph/parameters.h"
#include "ir/graph/rewrite.h"
#include "ir/graph/text/text.h"
#include "ir/support/digest.h"

namespace salicon {
namespace {

/// Its constants become literals, which keep every bit.
Recipes::Formula formulaOf(const Recipe& recipe) {
  Recipes::Formula formula;
  const Graph graph = copyOf(graphOf(recipe), [&](Value node, Op& op, Attributes&) {
    if (const auto* constant = node->as<Constant>()) {
      formula.literals.push_back(constant->tensor);
      op = Input{};
    }
  });
  formula.graph = toString(graph);
  return formula;
}

Recipes::Formula formulaOfLiteral(const Tensor& contents) {
  Graph graph;
  return formulaOf(RecipeRecorder().record(Builder(graph).constant(contents)));
}

/// A variable starts as its initializer, in the type that it is trained in.
Recipes::Formula formulaOfVariable(const Buffer& variable, const Recipes::Parameter& initializer) {
  Graph graph;
  Builder b(graph);
  const Value given = b.input(variable.name, {initializer.dtype, toShape(initializer.shape)});
  return formulaOf(RecipeRecorder().record(b.cast(given, variable.type.dtype)));
}

void addModel(const ModelFile& file, const WeightGuards& guards, Recipes& recipes) {
  constexpr int64_t kMostBytesKept = 16 << 10;
  std::map<std::string, Tensor> values;
  recipes.models.push_back({file.name, file.scope, readStructure(file.path, values)});
  const std::vector<std::string>& reads = recipes.models.back().structure.reads;
  const std::set<std::string> read(reads.begin(), reads.end());
  for (const auto& [name, value] : values) {
    const std::string parameter = recipes.parameterOf(recipes.models.back(), name);
    recipes.parameters[parameter] = {
        .dtype = value.dtype(),
        .shape = value.extents(),
        .digest = digestOf(value.view()),
        .isPinned = (read.contains(name) && !canBeReplaced(value)) ||
                    std::ranges::count(guards.pinned, parameter) > 0,
        .value = value.bytes() <= kMostBytesKept ? std::optional(value) : std::nullopt};
  }
}

Recipes::Formula formulaOfStored(const Buffer& buffer, const Recipes& recipes) {
  if (buffer.constant && buffer.constant->isReplaceable)
    return formulaOf(RecipeRecorder().record(buffer.constant));
  if (buffer.region == Region::Variables && recipes.variables.contains(buffer.name))
    return formulaOfVariable(buffer, recipes.parameters.at(buffer.name));
  return formulaOfLiteral(buffer.contents);
}

}  // namespace

Recipes recipesOf(const Library& library, const ImportOptions& options,
                  std::span<const ModelFile> models) {
  Recipes recipes{.weightsFile = library.weightsPath().filename(),
                  .blobBytes = blobBytes(library),
                  .variables = options.variables};
  for (const ModelFile& file : models) addModel(file, *options.guards, recipes);
  for (const auto& [offset, buffer] : storedBuffersOf(library)) {
    recipes.stored.push_back({offset, buffer->contents.bytes(), digestOf(buffer->contents.view()),
                              formulaOfStored(*buffer, recipes)});
  }
  for (const auto& [key, guard] : options.guards->guards) {
    Recipes::Guard& recorded = recipes.guards.emplace_back(Recipes::Guard{guard.test});
    for (const Recipe& value : guard.values) recorded.values.push_back(formulaOf(value));
  }
  return recipes;
}

}  // namespace salicon
