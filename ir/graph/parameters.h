#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "ir/graph/graph.h"

// A parameter is a weight that the model names: a Constant with `parameter` set.
//
// A recipe holds for other values of the parameters only as far as no pass has relied on the given
// ones. Of parameters that were merged because they are equal, it names the first.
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

/// A constant's recipe as a graph of its own, with an input for each parameter and one output.
Graph recipeGraphOf(Value constant);

/// The parameters that a constant is computed from, the largest first.
std::vector<std::string> parametersOf(Value constant);

}  // namespace salicon
