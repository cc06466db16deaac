#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>
#include "frontend/node/mode.h"
#include "ir/graph/plugin.h"
#include "ir/types/tensor.h"

namespace salicon {

struct WeightGuards;

struct ImportOptions {
  /// `--dim`: bounds for symbolic dimensions, by name. Equal bounds fix a dimension. The name of a
  /// tensor bounds a size that is computed from data.
  std::map<std::string, Interval> dimensions;
  /// `--shape`: bounds for each extent of an input.
  std::map<std::string, std::vector<Interval>> shapes;
  /// `--const`: inputs that are frozen to a value, and leave the model's interface.
  std::map<std::string, Tensor> constants;
  /// `--state`: outputs, and the inputs that they replace. Each `*` in the second name stands for
  /// what the one in its position matched in the first.
  std::vector<std::pair<std::string, std::string>> state;
  /// `--decoder`: the most tokens of a language model's context.
  std::optional<int64_t> decoder;
  /// `--slots`: the sequences whose state a decoder's context keeps.
  int64_t slots = 1;
  /// `--cache`: how a decoder's cache is stored. I8 has a scale for each block.
  std::optional<DType> cacheType;
  /// `--encoder`: the model whose results a decoder attends to, if any. It is then the bounds and
  /// the shapes of that one's inputs that are given.
  std::filesystem::path encoder;
  /// Of the two graphs that those make, the encoder's is wanted.
  bool isEncoding = false;
  /// `--output`: the tensors to return in place of the model's own outputs.
  std::vector<std::string> outputs;
  /// `--io-type`: patterns for inputs and outputs, and the types that they take. The last wins.
  std::vector<std::pair<std::string, DType>> portTypes;
  /// `--keep-fp32`: patterns for the names of nodes.
  std::vector<std::string> keptInFp32;
  Mode mode = Mode::Model;
  /// The initializers that become variables, by the names that `surveyInitializers` gives. Each
  /// replaces itself, unless it is a running statistic that the model updates.
  std::set<std::string> variables;
  /// `--plugin`. Of two declarations of one operator, the later counts.
  std::vector<Plugin> plugins;
  /// If set, the weights are replaceable, and this is where their guards go. See Constant for the
  /// scopes of the model's and the encoder's.
  std::shared_ptr<WeightGuards> guards;
  std::string scope;
  static constexpr const char* kEncodersScope = "encoder=";
};

}  // namespace salicon
