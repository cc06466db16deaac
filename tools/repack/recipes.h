#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "frontend/onnx/model_structure.h"
#include "ir/graph/weight_guards.h"

namespace salicon {

/// What a library with replaceable weights says of how they were made, so that `repack` can make
/// others with no pass and no back end. Later releases must read it, as they must the graphs' text.
struct Recipes {
  /// A graph with one output. An input that has a name is a parameter, and the others take the
  /// literals in order.
  struct Formula {
    std::string graph;
    std::vector<Tensor> literals;
  };

  /// One of the files that the library was compiled from.
  struct Model {
    /// That of its first entry, or "encoder".
    std::string name;
    /// What goes before the names of its initializers, to make those of parameters.
    std::string scope;
    ModelStructure structure;
  };

  struct Parameter {
    DType dtype = DType::F32;
    std::vector<int64_t> shape;
    uint64_t digest = 0;
    /// The kernels are right for no other value.
    bool isPinned = false;
    /// A small one is kept, for a checkpoint that lacks it and has another that it is folded with.
    std::optional<Tensor> value;
  };

  struct Guard {
    WeightTest test;
    std::vector<Formula> values;
  };

  /// One tensor of the file of weights.
  struct Stored {
    int64_t offset = 0;
    int64_t bytes = 0;
    /// Of what the compiler wrote there.
    uint64_t digest = 0;
    Formula formula;
  };

  std::string weightsFile;
  int64_t blobBytes = 0;
  std::vector<Model> models;
  std::map<std::string, Parameter> parameters;
  /// The initializers that the library trains. Its files share these by name, with no scope.
  std::set<std::string> variables;
  std::vector<Guard> guards;
  std::vector<Stored> stored;

  std::string parameterOf(const Model& model, const std::string& initializer) const {
    return variables.contains(initializer) ? initializer : model.scope + initializer;
  }
};

std::string encode(const Recipes& recipes);
/// Throws Error if the bytes are damaged, or of a later format.
Recipes decodeRecipes(const std::string& bytes);

}  // namespace salicon
