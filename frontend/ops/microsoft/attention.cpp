// onnxruntime's attention operators, as its CPU kernels compute them.
#include <limits>

#include "frontend/node/conditions.h"
#include "frontend/node/indices.h"
#include "frontend/node/support.h"
#include "frontend/ops/microsoft/operators.h"
#include "frontend/ops/microsoft/real_matmul.h"
#include "frontend/ops/standard/attention.h"

namespace salicon::frontend {
namespace {

/// Whether each key takes part, from any of the forms that a padding mask comes in.
Value visibleKeys(Builder& b, Value mask, Expr batch, Expr keys) {
  if (mask->rank() == 2 || mask->rank() == 3) {
    const Expr rows = mask->rank() == 3 ? mask->shape()[1] : 1;
    return b.less(0.0, b.reshape(mask, {mask->shape()[0], 1, rows, mask->shape().back()}));
  }
  if (mask->rank() != 1)
    refuse(ErrorCode::UnsupportedOperator, "a mask of {} is not supported", toString(mask->type));
  const Expr count = mask->shape()[0];
  if (count != 2 * batch) {
    return isWithinLength(b, b.conform(mask, {batch}, "the numbers of lengths and samples"), keys);
  }
  // The ends of the samples, and then their starts.
  const Value early = isWithinLength(b, b.slice(mask, 0, batch, batch), keys);
  return b.map(Opcode::And,
               {isWithinLength(b, b.slice(mask, 0, 0, batch), keys), b.map(Opcode::Not, {early})});
}

/// Query `i` sees `past + i + 1` keys, but the last query sees them all, however many there are.
Value unidirectionalMask(Builder& b, Expr queries, Expr keys, Expr past) {
  Value reach = b.iota(queries, past);
  if (lessEqual(keys, past + queries) != always()) {
    reach = b.select(b.less(reach, b.dimension(past + queries - 1)), reach, b.dimension(keys));
  }
  return isAtMost(b, b.iota(keys), b.reshape(reach, {queries, 1}));
}

/// Adds the scale and the masks, which Attention and MultiHeadAttention give alike.
AttentionTerms withMasks(const OnnxNode& node, Builder& b, AttentionTerms terms, Value padding,
                         Value bias, Expr past) {
  terms.scale = scaleUnlessZero(node);
  const double penalty = node.real("mask_filter_value", -10000);
  const Expr keys = terms.keys->shape()[2];
  if (padding) {
    // A finite penalty: a sample that is all padding attends evenly, and gives no NaN.
    const DType wide = computeType(terms.queries->dtype());
    terms.masks.push_back(b.select(visibleKeys(b, padding, terms.queries->shape()[0], keys),
                                   b.scalar(wide, 0), b.scalar(wide, penalty)));
  }
  if (bias) terms.masks.push_back(maskInRun(b, bias, terms.queries));
  if (node.flag("unidirectional")) {
    terms.masks.push_back(unidirectionalMask(b, terms.queries->shape()[2], keys, past));
  }
  return terms;
}

[[noreturn]] void refuseSharedCache() {
  throw Error(ErrorCode::UnsupportedOperator,
              "a cache of fixed length that past and present share is not supported")
      .withAdvice(
          "export the model without buffer sharing, and keep its cache in place with --state");
}

/// Attention among the queries, keys and values that one matmul has made. The rest may be null.
Results attendProjected(const OnnxNode& node, Builder& b, Value projected, Value padding,
                        Value past, Value bias) {
  if (node.flag("past_present_share_buffer")) refuseSharedCache();
  if (node.flag("do_rotary"))
    refuse(ErrorCode::UnsupportedOperator, "attribute 'do_rotary' is not supported");
  const int64_t heads = node.positive("num_heads");
  const Shape sizes = node.has("qkv_hidden_sizes") ? toShape(node.integers("qkv_hidden_sizes"))
                                                   : Shape(3, floorDiv(projected->shape()[2], 3));
  requireLength("attribute 'qkv_hidden_sizes'", sizes.size(), 3);
  std::vector<Value> parts = splitAxis(b, projected, 2, sizes);
  for (Value& part : parts) part = splitHeads(b, part, heads);

  AttentionTerms terms{parts[0], parts[1], parts[2]};
  Value present = nullptr;
  if (past || node.hasOutput(1)) {
    const Value recent = b.concat({alignAt(b, parts[1], 1, 5), alignAt(b, parts[2], 1, 5)}, 0);
    present = appendToCache(b, past, recent);
    terms.keys = rowOf(b, present, 0, 0);
    terms.values = rowOf(b, present, 0, 1);
  }
  terms = withMasks(node, b, terms, padding, bias, past ? past->shape()[3] : 0);
  return std::vector{joinHeads(b, attend(b, terms)), present};
}

Results importAttention(const OnnxNode& node, Builder& b) {
  // They belong to `do_rotary` and `past_present_share_buffer`.
  node.ignore({"rotary_embedding_dim"});
  node.ignoreInputs({6});
  Value projected = b.matmul(node.input(0, 3), node.input(1, 2));
  if (node.hasInput(2)) projected = b.add(projected, node.input(2));
  return attendProjected(node, b, projected, node.optionalInput(3), node.optionalInput(4),
                         node.optionalInput(5));
}

Results importQAttention(const OnnxNode& node, Builder& b) {
  const Value projected =
      realMatmul(b, {node.input(0, 3), node.input(3), node.optionalInput(6)},
                 {node.input(1, 2), node.input(4), node.optionalInput(7)}, node.input(2));
  return attendProjected(node, b, projected, node.optionalInput(5), node.optionalInput(8), nullptr);
}

/// Query, key or value (0, 1, 2) of a MultiHeadAttention, however the three are packed.
Value unpackHeads(const OnnxNode& node, Builder& b, int index) {
  for (int packed = 0; packed <= std::min(index, 1); ++packed) {
    if (node.input(packed)->rank() != 5) continue;
    b.require(
        equal(node.input(packed)->shape()[3], 3 - packed),
        fmt::format("{} does not pack {} tensors", toString(node.input(packed)->type), 3 - packed));
    return b.permute(rowOf(b, node.input(packed), 3, index - packed), {0, 2, 1, 3});
  }
  const Value x = node.input(index);
  return x->rank() == 4 ? x : splitHeads(b, x, node.positive("num_heads"));
}

Results importMultiHeadAttention(const OnnxNode& node, Builder& b) {
  if (node.hasInput(8) || node.hasInput(9)) refuseSharedCache();
  std::vector<Value> parts;
  Shape sizes;
  for (int index = 0; index < 3; ++index) {
    parts.push_back(unpackHeads(node, b, index));
    sizes.push_back(parts[index]->shape()[1] * parts[index]->shape()[3]);
  }
  b.require(equal(parts[0]->shape()[1], node.positive("num_heads")),
            fmt::format("attribute 'num_heads' does not match {}", toString(node.input(0)->type)));
  if (node.hasInput(3)) {
    const std::vector<Value> biases = splitAxis(b, node.input(3, 1), 0, sizes);
    // Keys and values that come as heads are from a cache, and have had their biases.
    const int biased = node.hasInput(1) && node.input(1)->rank() == 4 ? 1 : 3;
    for (int index = 0; index < biased; ++index) {
      const Shape& shape = parts[index]->shape();
      parts[index] = b.add(parts[index], b.reshape(biases[index], {shape[1], 1, shape[3]}));
    }
  }
  const Value past = node.optionalInput(6);
  AttentionTerms terms{parts[0], appendToCache(b, past, parts[1]),
                       appendToCache(b, node.optionalInput(7), parts[2])};
  terms = withMasks(node, b, terms, node.optionalInput(4), node.optionalInput(5),
                    past ? past->shape()[2] : 0);
  Value scores = node.hasOutput(3) ? scoresOf(b, terms, ScoreStage::Masked) : nullptr;
  if (scores && node.flag("unidirectional")) {
    scores = onlyWhere(b, terms.masks.back(), scores, std::numeric_limits<float>::lowest());
  }
  return std::vector{joinHeads(b, attend(b, terms)), terms.keys, terms.values, scores};
}

/// A table's rows for `count` tokens. `positions` has one for each token, or only the first's.
Value anglesAt(Builder& b, Value table, Value positions, Expr count) {
  if (positions->rank() < 2) {
    positions = b.add(b.reshape(b.cast(positions, DType::I64), {1, 1}), b.iota(count));
  }
  return lookUp(b, table, positions);
}

Value importRotaryEmbedding(const OnnxNode& node, Builder& b) {
  if (node.flag("is_packed_batching"))
    refuse(ErrorCode::UnsupportedOperator, "attribute 'is_packed_batching' is not supported");
  const Value x = node.input(0, 3);
  const Expr tabled = node.input(2, 2)->shape()[1];
  const int64_t turned = node.integer("rotary_embedding_dim", 0);
  // The shapes give the heads, unless only a part of each is turned.
  node.ignore({"num_heads"});
  Value heads = x;
  if (x->rank() == 3) {
    const int64_t implied = floorDiv(x->shape()[2], max(2 * tabled, 1)).constant().value_or(0);
    const int64_t count = turned == 0 ? implied : node.positive("num_heads");
    if (count == 0) refuse("{} has no heads of the tables' size", toString(x->type));
    heads = splitHeads(b, x, count);
  }
  const auto angles = [&](int index) {
    const Value table = node.input(index, 2);
    const Expr pairs = turned == 0 ? tabled : min(turned / 2, tabled);
    return anglesAt(b, b.slice(table, 1, 0, pairs), node.input(1), heads->shape()[2]);
  };
  const Value cosines = angles(2);
  const Value y = rotate(b, heads, cosines, angles(3), node.flag("interleaved"));
  return x->rank() == 3 ? joinHeads(b, y) : y;
}

}  // namespace

Operators microsoftAttentionOperators() {
  return {
      {"com.microsoft.Attention", importAttention,
       "No `do_rotary`, `past_present_share_buffer` or mask of 4 axes"},
      {"com.microsoft.MultiHeadAttention", importMultiHeadAttention,
       "No buffer that past and present share"},
      {"com.microsoft.QAttention", importQAttention,
       "No `do_rotary`, `past_present_share_buffer` or mask of 4 axes"},
      {"com.microsoft.RotaryEmbedding", importRotaryEmbedding, "No `is_packed_batching`"},
  };
}

}  // namespace salicon::frontend
