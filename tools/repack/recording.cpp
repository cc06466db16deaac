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
Recipes::Formula formulaOfVariable(const Buffer& variable, const std::string& parameter,
                                   const Tensor& initializer) {
  Graph graph;
  Builder b(graph);
  return formulaOf(
      RecipeRecorder().record(b.cast(b.input(parameter, initializer.type()), variable.type.dtype)));
}

class Recorder {
 public:
  void addModel(const std::string& scope, const std::filesystem::path& path,
                const WeightGuards& guards) {
    constexpr int64_t kMostBytesKept = 16 << 10;
    std::map<std::string, Tensor> values;
    const auto& model =
        recipes.models.emplace_back(Recipes::Model{scope, readStructure(path, values)});
    for (const std::string& name : model.structure.reads) {
      const Tensor& value = values.at(name);
      if (recipes.parameters.contains(scope + name)) continue;
      recipes.parameters[scope + name] = {
          .dtype = value.dtype(),
          .shape = value.extents(),
          .digest = digestOf(value.view()),
          .isPinned = !canBeReplaced(value) || std::ranges::count(guards.pinned, scope + name) > 0,
          .value = value.bytes() <= kMostBytesKept ? std::optional(value) : std::nullopt};
      initializers_.try_emplace(name, scope + name, value);
    }
  }

  void addStored(int64_t offset, const Buffer& buffer) {
    const Tensor& contents = buffer.contents;
    Recipes::Stored& stored = recipes.stored.emplace_back(
        Recipes::Stored{offset, contents.bytes(), digestOf(contents.view())});
    if (buffer.constant && buffer.constant->isReplaceable) {
      stored.formula = formulaOf(RecipeRecorder().record(buffer.constant));
    } else if (buffer.region == Region::Variables && initializers_.contains(buffer.name)) {
      const auto& [parameter, value] = initializers_.at(buffer.name);
      stored.formula = formulaOfVariable(buffer, parameter, value);
    } else {
      stored.formula = formulaOfLiteral(contents);
    }
  }

  Recipes recipes;

 private:
  /// The first of each name, with its name as a parameter.
  std::map<std::string, std::pair<std::string, Tensor>> initializers_;
};

}  // namespace

Recipes recipesOf(const Library& library, const WeightGuards& guards,
                  const std::map<std::string, std::filesystem::path>& models) {
  Recorder recorder;
  Recipes& recipes = recorder.recipes;
  recipes.weightsFile = library.weightsPath().filename();
  recipes.blobBytes = blobBytes(library);
  for (const auto& [scope, path] : models) recorder.addModel(scope, path, guards);
  for (const auto& [offset, buffer] : storedBuffersOf(library)) recorder.addStored(offset, *buffer);
  for (const auto& [key, guard] : guards.guards) {
    Recipes::Guard& recorded = recipes.guards.emplace_back(Recipes::Guard{guard.test});
    for (const Recipe& value : guard.values) recorded.values.push_back(formulaOf(value));
  }
  return std::move(recipes);
}

}  // namespace salicon
