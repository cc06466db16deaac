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
  /// The dimensions of a run's tokens and of an encoder's results, in the options and the graph.
  static constexpr const char* kNewTokens = "tokens";
  static constexpr const char* kPastTokens = "past";
  static constexpr const char* kEncodedLength = "encoded";

  enum class Part : uint8_t {
    /// From new tokens to logits. With an encoder, its results and the cross-attention's cache are
    /// inputs.
    Step,
    /// From an encoder's results to that cache. Its outputs are named as the inputs that they
    /// become.
    CrossCache,
  };

  /// Refuses ports that are not a language model's. `headSizes` are for the caches whose last
  /// extent the model leaves open.
  Decoder(std::vector<std::string> inputs, std::vector<std::string> outputs,
          std::map<std::string, int64_t> headSizes, const ImportOptions& given, Part part);

  /// The given options, with the outputs, the state and the dimensions that they leave unsaid.
  const ImportOptions& options() const { return options_; }

  /// Leaves out the inputs that `derivedInputs` gives, and names the others' open extents.
  std::vector<DeclaredInput> declare(const std::vector<DeclaredInput>& inputs) const;
  std::map<std::string, Value> derivedInputs(const std::vector<DeclaredInput>& inputs,
                                             Builder& b) const;

  /// Keeps the last token's row of the logits, unless the options name the outputs.
  void addOutput(Builder& b, const std::string& name, Value value) const;

  /// Lets a run take a prompt in chunks, and gives the cache its type. Refuses a graph that would
  /// fail before its context is full.
  Graph finish(const Graph& graph) const;

 private:
  void nameCacheExtents(DeclaredInput& cache, const std::string& batch) const;
  Expr dimension(const std::string& name) const;

  ImportOptions options_;
  Part part_;
  /// The outputs that make the cross-attention's cache, and the inputs that take it.
  std::map<std::string, std::string> crossCache_;
  std::string tokens_;
  bool keepsLastToken_ = false;
  std::map<std::string, int64_t> headSizes_;
};

/// Whether an input's name says that it has ones for the positions that may be attended to.
bool isAttentionMask(std::string_view name);

/// Whether a port's name says that it is an encoder's result, its mask or the cross-attention's
/// cache.
bool isFromEncoder(std::string_view name);

}  // namespace salicon::frontend
