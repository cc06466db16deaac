// DynamicQuantizeLSTM. Each step quantises the hidden state over its whole range, which no cell of
// a Recurrence sees, so the steps are a Loop.
#include "frontend/node/conditions.h"
#include "frontend/node/indices.h"
#include "frontend/node/support.h"
#include "frontend/ops/microsoft/operators.h"
#include "frontend/ops/microsoft/real_matmul.h"
#include "frontend/ops/standard/recurrent.h"

namespace salicon::frontend {
namespace {

class QuantizedLSTM {
 public:
  QuantizedLSTM(const OnnxNode& node, Builder& b)
      : node_(node),
        b_(b),
        direction_(node.choice("direction", {"forward", "reverse", "bidirectional"})),
        directions_(direction_ == "bidirectional" ? 2 : 1),
        steps_(node.input(kInput, 3)->shape()[0]),
        batch_(node.input(kInput)->shape()[1]),
        size_(node.positive("hidden_size")) {
    requireLength("the shape of input 0", node.input(kInput)->rank(), 3);
    if (node.hasInput(kLengths)) {
      lengths_ = checkedIndices(b, b.reshape(node.input(kLengths), {batch_, 1}), steps_ + 1,
                                "a sequence's length is out of range");
    }
  }

  /// The outputs of all steps, and then the last of each state.
  Builder::Values results() const {
    Value input = node_.input(kInput);
    // The steps that no sequence reaches take no part in the input's range.
    if (lengths_)
      input = onlyWhere(b_, b_.less(times(), b_.reduce(Opcode::Max, lengths_, {0, 1})), input);
    const Quantized quantized = quantizeDynamically(b_, input);
    std::vector<Builder::Values> parts(3);
    for (int direction = 0; direction < directions_; ++direction) {
      const Builder::Values own = run(quantized, direction);
      for (int i = 0; i < 3; ++i) parts[i].push_back(withAxis(b_, own[i], i == 0 ? 1 : 0));
    }
    return {b_.concat(parts[0], 1), b_.concat(parts[1], 0), b_.concat(parts[2], 0)};
  }

 private:
  enum Operand : uint8_t {
    kInput,
    kWeights,
    kRecurrence,
    kBias,
    kLengths,
    kHidden,
    kCell,
    kPeepholes,
    kWeightScales,
    kRecurrenceScales = 10
  };

  Value times() const { return alignAt(b_, b_.iota(steps_), 0, 3); }

  /// One direction's part of an operand, which has this shape.
  Value partOf(int index, int direction, Shape shape) const {
    shape.insert(shape.begin(), directions_);
    requireLength(fmt::format("the shape of input {}", index), node_.input(index)->rank(),
                  shape.size());
    const std::string what =
        fmt::format("the extents that the layer needs and that input {} has", index);
    return rowOf(b_, b_.conform(node_.input(index), shape, what), 0, direction);
  }

  /// The zero points follow the scales. Each is for a whole matrix or for a column.
  Quantized matrixOf(int index, int scales, int direction, Expr rows) const {
    const auto parameter = [&](int at) {
      return partOf(at, direction, node_.input(at)->rank() == 1 ? Shape{} : Shape{4 * size_});
    };
    return {partOf(index, direction, {rows, 4 * size_}), parameter(scales), parameter(scales + 1)};
  }

  /// Reverses each sequence of [steps, batch, features] within its own length.
  Value backwards(Value rows) const {
    if (!lengths_) return reverse(b_, rows, 0);
    const Value mirrored = b_.sub(b_.sub(lengths_, 1.0), times());
    const Value source = b_.select(b_.less(times(), lengths_), mirrored, times());
    return takeAlong(b_, rows, b_.reshape(source, {steps_, batch_}), 0);
  }

  Builder::Values run(const Quantized& input, int direction) const {
    const bool isReversed = direction == 1 || direction_ == "reverse";
    Value bias = nullptr;
    if (node_.hasInput(kBias)) {
      const Value halves = b_.reshape(partOf(kBias, direction, {8 * size_}), {2, 4 * size_});
      bias = b_.reduce(Opcode::Add, halves, {0});
    }
    const Expr features = input.values->shape()[2];
    Value fed = realMatmul(b_, input, matrixOf(kWeights, kWeightScales, direction, features), bias);
    if (isReversed) fed = backwards(fed);
    const Quantized weights = matrixOf(kRecurrence, kRecurrenceScales, direction, size_);
    Builder::Values peepholes;
    if (node_.hasInput(kPeepholes))
      peepholes = splitAxis(b_, partOf(kPeepholes, direction, {3 * size_}), 0, Shape(3, size_));
    Builder::Values initial;
    for (const int index : {kHidden, kCell}) {
      initial.push_back(node_.hasInput(index)
                            ? partOf(index, direction, {batch_, size_})
                            : b_.broadcast(b_.scalar(fed->dtype(), 0), {batch_, size_}));
    }

    const auto step = [&](Expr time, const Builder::Values& states) -> Builder::LoopValues {
      // A sequence that has ended takes no part in the hidden state's range.
      const Value hidden =
          lengths_ ? onlyWhere(b_, isAtMost(b_, b_.dimension(time), lengths_), states[0])
                   : states[0];
      const Quantized left = quantizeDynamically(b_, hidden);
      const Value sums = realMatmul(b_, left, weights, rowOf(b_, fed, 0, time));
      Builder::Values next = advanceLSTM(
          node_, b_, direction, splitAxis(b_, sums, 1, Shape(4, size_)), states, peepholes);
      if (!lengths_) return {next, {next[0]}};
      const Value isInside = b_.less(b_.dimension(time), lengths_);
      for (int i = 0; i < 2; ++i) next[i] = b_.select(isInside, next[i], states[i]);
      return {next, {onlyWhere(b_, isInside, next[0])}};
    };
    const auto [last, stacked] = b_.loop(steps_, initial, step);
    return {isReversed ? backwards(stacked[0]) : stacked[0], last[0], last[1]};
  }

  const OnnxNode& node_;
  Builder& b_;
  std::string direction_;
  int directions_;
  Expr steps_;
  Expr batch_;
  Expr size_;
  /// [batch, 1], or null if every sequence has all the steps.
  Value lengths_ = nullptr;
};

Results importDynamicQuantizeLSTM(const OnnxNode& node, Builder& b) {
  return QuantizedLSTM(node, b).results();
}

}  // namespace

Operators microsoftRecurrentOperators() {
  return {{"com.microsoft.DynamicQuantizeLSTM", importDynamicQuantizeLSTM}};
}

}  // namespace salicon::frontend
