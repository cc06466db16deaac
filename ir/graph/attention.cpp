// The meanings of attention and of its backward pass.
#include <cmath>

#include "ir/graph/axes.h"
#include "ir/graph/definitions.h"
#include "ir/support/error.h"

namespace salicon {
namespace {

Value transposedMatrices(Builder& b, Value matrices) {
  if (matrices->rank() < 2) refuse("keys of {} are not a matrix", toString(matrices->type));
  return b.permute(matrices,
                   movingAxis(matrices->rank(), matrices->rank() - 2, matrices->rank() - 1));
}

Value maskedScores(Builder& b, const Attention& attention, Value queries, Value keys,
                   std::span<const Value> masks, DType wide) {
  const Value columns = transposedMatrices(b, keys);
  Value scores = b.mul(b.matmul(b.cast(queries, wide), b.cast(columns, wide)), attention.scale);
  if (attention.cap > 0) {
    scores = b.mul(b.map(Opcode::Tanh, {b.div(scores, attention.cap)}), attention.cap);
  }
  for (Value mask : masks) {
    mask = b.broadcast(mask, scores->shape());
    scores = mask->dtype() == DType::Bool ? b.select(mask, scores, b.scalar(wide, attention.masked))
                                          : b.add(scores, b.cast(mask, wide));
    if (attention.zeroesMaskedRows && mask->dtype() != DType::Bool) {
      scores = b.select(b.map(Opcode::Equal, mask, -HUGE_VAL), b.scalar(wide, -HUGE_VAL), scores);
    }
  }
  return scores;
}

/// They are kept apart since the log of a sum would be lost beside a mask of the lowest float.
Value softmaxStatistics(Builder& b, Value scores) {
  const int last = scores->rank() - 1;
  const Value zero = b.scalar(scores->dtype(), 0);
  const Value largest = b.reduce(Opcode::Max, scores, {last}, true);
  const Value shift = b.select(b.map(Opcode::Equal, largest, -HUGE_VAL), zero, largest);
  const Value sum = b.reduce(Opcode::Add, b.map(Opcode::Exp, {b.sub(scores, shift)}), {last}, true);
  const Value factor = b.select(b.map(Opcode::Equal, sum, 0.0), zero, b.div(1.0, sum));
  return b.concat({transposedMatrices(b, shift), transposedMatrices(b, factor)}, last - 1);
}

}  // namespace

Value define(Builder& b, const Attention& attention, const std::vector<Value>& operands) {
  if (attention.hasSinks && operands.size() < 4) refuse("attention with sinks needs their scores");
  const Value values = operands[2];
  const DType wide = computeType(values->dtype());
  const auto masks = std::span(operands).first(operands.size() - attention.hasSinks).subspan(3);
  Value scores = maskedScores(b, attention, operands[0], operands[1], masks, wide);
  const int last = scores->rank() - 1;
  if (attention.hasSinks) {
    Shape column = scores->shape();
    column[last] = 1;
    scores = b.concat({scores, b.broadcast(b.cast(operands.back(), wide), column)}, last);
  }
  // It stays a composite, so that it is one kernel where the whole attention cannot be.
  Value weights =
      b.composite(Softmax{.axis = last, .zeroesMaskedRows = attention.zeroesMaskedRows}, {scores});
  if (attention.hasSinks) weights = b.slice(weights, last, 0, scores->shape()[last] - 1);
  if (attention.clearsNaN) {
    weights = b.select(b.map(Opcode::Equal, {weights, weights}), weights, b.scalar(wide, 0));
  }
  return b.matmul(b.cast(weights, values->dtype()), values);
}

Value define(Builder& b, const AttentionGradient& gradient, const std::vector<Value>& operands) {
  const Attention& attention = gradient.attention;
  if (operands.size() < gradient.matrices() + gradient.operandsAfterMasks())
    refuse("the gradient of attention lacks operands");
  const DType wide = computeType(operands[0]->dtype());
  const auto masks = std::span(operands)
                         .first(operands.size() - gradient.operandsAfterMasks())
                         .subspan(gradient.matrices());
  const Value scores = maskedScores(b, attention, operands[0], operands[1], masks, wide);
  if (gradient.part == AttentionGradient::kStatistics) return softmaxStatistics(b, scores);

  const int last = scores->rank() - 1;
  const auto statistic = [&](int row) {
    return transposedMatrices(b, b.slice(operands.end()[-3], last - 1, row, 1));
  };
  const Value byResult = b.cast(operands.end()[-2], wide);
  const Value weights = b.mul(b.map(Opcode::Exp, {b.sub(scores, statistic(0))}), statistic(1));
  const Value byWeights = b.matmul(byResult, b.cast(transposedMatrices(b, operands[2]), wide));
  Value byScores = b.mul(weights, b.sub(byWeights, withAxis(b, operands.back(), last)));
  for (Value mask : masks) {
    if (mask->dtype() == DType::Bool) byScores = b.select(mask, byScores, b.scalar(wide, 0));
  }
  byScores = b.mul(byScores, attention.scale);
  if (gradient.part == AttentionGradient::kQueries)
    return b.matmul(byScores, b.cast(operands[1], wide));
  return b.concat({b.matmul(transposedMatrices(b, byScores), b.cast(operands[0], wide)),
                   b.matmul(transposedMatrices(b, weights), byResult)},
                  last);
}

}  // namespace salicon
