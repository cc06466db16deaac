#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "ir/graph/graph.h"

// A parameter is a weight that the model names: a Constant with `parameter` set.
//
// A recipe holds for other values of the parameters only if they are replaceable, and then as far
// as the guards allow (see weight_guards.h). Other parameters are merged if they are equal.
namespace salicon {

/// Records how foldable values of one graph are computed. Their recipes share one graph, so a node
/// is kept once however many of them read it.
class RecipeRecorder {
 public:
  Recipe record(Value value);

 private:
  Value twinOf(Value node);
  Value input(const std::string& name, const TensorType& type);

  std::shared_ptr<Graph> graph_ = std::make_shared<Graph>();
  std::map<Value, Value> twins_;
  std::map<std::pair<std::string, std::string>, Value> inputs_;
};

/// The constant that holds a foldable value's elements, and knows how they came about.
Constant constantFor(Value value, Tensor elements, RecipeRecorder* recorder = nullptr);

/// Whether an initializer may be a replaceable parameter. The others are shapes, indices and masks.
bool canBeReplaced(const Tensor& initializer);

/// A recipe as a graph of its own, with an input for each parameter and one output.
Graph graphOf(const Recipe& recipe);

/// One of the constants with guards that a replaceable value follows from.
const Constant& replaceableSourceOf(Value value);

/// The parameters that it is computed from, the largest first.
std::vector<std::string> parametersOf(const Recipe& recipe);
std::vector<std::string> parametersOf(Value constant);

}  // namespace salicon
