#pragma once

#include <map>
#include <string>
#include <vector>

#include "frontend/boundary/inputs.h"

namespace salicon::frontend {

/// `--decoder`: a language model's ports, known by the names that exporters give them. Its library
/// takes new tokens alone. The cache is state, and the mask and the positions follow from its
/// length.
class Decoder {
 public:
  /// Refuses ports that are not a language model's. `headSizes` are for the caches whose last
  /// extent the model leaves open.
  Decoder(std::vector<std::string> inputs, std::vector<std::string> outputs,
          std::map<std::string, int64_t> headSizes, const ImportOptions& given);

  /// The given options, with the outputs, the state and the dimensions that they leave unsaid.
  const ImportOptions& options() const { return options_; }

  /// Leaves out the inputs that `derivedInputs` gives, and names the others' open extents.
  std::vector<DeclaredInput> declare(const std::vector<DeclaredInput>& inputs) const;
  std::map<std::string, Value> derivedInputs(const std::vector<DeclaredInput>& inputs,
                                             Builder& b) const;

  /// Keeps the last token's row of the logits, unless the options name the outputs.
  Value output(Builder& b, Value value) const;

  /// Lets a run take a prompt in chunks. Refuses a graph that would fail before its context is
  /// full.
  Graph finish(const Graph& graph) const;

 private:
  void nameCacheExtents(DeclaredInput& cache, const std::string& batch) const;
  Expr dimension(const std::string& name) const;

  ImportOptions options_;
  std::string tokens_;
  bool keepsLastToken_ = false;
  std::map<std::string, int64_t> headSizes_;
};

}  // namespace salicon::frontend
