#pragma once

#include "frontend/node/operator.h"

// The parts of attention that ONNX's operator and onnxruntime's share. Queries, keys and values are
// [batch, heads, positions, features] unless a comment says otherwise.
namespace salicon::frontend {

/// From [batch, positions, heads * features], and back.
Value splitHeads(Builder& b, Value x, int64_t heads);
Value joinHeads(Builder& b, Value x);

/// `past`, which may be null, and then `recent`: one Concat, so that `--state` appends in place.
Value appendToCache(Builder& b, Value past, Value recent);

/// Whether each of `keys` positions is below its sample's length, as [batch, 1, 1, keys].
Value isWithinLength(Builder& b, Value lengths, Expr keys);

struct AttentionTerms {
  Value queries = nullptr;
  /// Keys and values may have fewer heads, each of which serves a run of the queries' heads.
  Value keys = nullptr;
  Value values = nullptr;
  /// If absent, 1 / sqrt(features).
  std::optional<double> scale;
  /// If positive, the scores are squashed to within this by tanh, before the masks.
  double cap = 0;
  /// Each broadcasts to [batch, heads, queries, keys]. Numbers are added to the scores, and where a
  /// Bool is false the key is left out.
  std::vector<Value> masks;
  /// For each head, the score of one more key, whose value is zero. May be null.
  Value sinks = nullptr;
  /// The type that the softmax's operand and result are rounded to, if that loses anything.
  std::optional<DType> softmaxType;
  /// Whether a query whose keys are all masked gives zeros instead of NaN.
  bool zeroesMaskedRows = false;
};

/// Repeats a model's mask over the samples, the heads or the queries, in a run where it has one.
Value maskInRun(Builder& b, Value mask, Value queries);

/// The attribute `scale` of onnxruntime's operators, in which 0 stands for none.
std::optional<double> scaleUnlessZero(const OnnxNode& node);

Value attend(Builder& b, const AttentionTerms& terms);

/// How far the scores have come. The order is that of ONNX's `qk_matmul_output_mode`.
enum class ScoreStage : uint8_t { Scaled, Capped, Masked, Normalized };
/// [batch, heads, queries, keys]
Value scoresOf(Builder& b, const AttentionTerms& terms, ScoreStage stage);

/// Turns pairs of the leading features by angles whose cosines and sines are [batch or 1,
/// positions, pairs]. A pair is two neighbours if `interleaved`, else the same place in two halves.
Value rotate(Builder& b, Value x, Value cosines, Value sines, bool interleaved);

}  // namespace salicon::frontend
