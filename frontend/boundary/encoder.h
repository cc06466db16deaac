#pragma once

#include <optional>

#include "ir/graph/graph.h"

namespace salicon::frontend {

/// `--encoder`: the models of a library's two entries, as they were imported.
struct EncoderAndDecoder {
  /// For one sequence. Its first output is what the decoder attends to.
  Graph encoder;
  /// See Decoder::Part. A decoder that computes keys and values in each step has no cross cache.
  Graph step;
  std::optional<Graph> crossCache;
  /// What the entries keep of floats from the encoder, if not their own type.
  std::optional<DType> keptAs;

  /// The extent of the encoder's results. Refuses results that are not a sequence of vectors.
  static Expr lengthOf(const Graph& encoder);

  /// Takes the encoder's inputs but for a mask, and has no outputs. It leaves as state all that the
  /// step needs and that no token changes, and empties the decoder's own cache.
  Graph encodingEntry() const;
  /// The step, which reads that state. It refuses to run before the other has.
  Graph decodingEntry() const;
};

}  // namespace salicon::frontend
