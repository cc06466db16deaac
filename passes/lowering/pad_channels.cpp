#include <utility>

#include "ir/graph/rewrite.h"
#include "passes/lowering/passes.h"
#include "passes/precision/passes.h"

namespace salicon {
namespace {

/// Makes the last axis of [batch, channels, positions..., taps] part of the channels, as their
/// outer half, and pads those to `channels`. The result is channels-last.
Value mergeTapsIntoChannels(Builder& b, Value value, int64_t channels) {
  value = b.permute(value, movingAxis(value->rank(), 1, value->rank() - 1));
  Shape shape(value->shape().begin(), value->shape().end() - 1);
  shape.back() = shape.back() * value->shape().back();
  std::vector<Expr> after(shape.size());
  after.back() = channels - shape.back();
  return b.pad(b.reshape(value, shape), std::vector<Expr>(shape.size()), after);
}

Value toChannelsFirst(Builder& b, Value value) {
  return b.permute(value, movingAxis(value->rank(), value->rank() - 1, 1));
}

Value withPaddedChannels(Builder& b, Convolution conv, Value image, Value filters,
                         int64_t multiple) {
  const int last = image->rank() - 1;
  const int64_t channels = filters->shape()[1].value();
  // Three colours under seven taps fill 21 of 24 channels, and alone they would fill 3 of 8.
  Window window{last};
  if (channels < multiple) {
    window = {last, filters->shape()[last].value(), std::exchange(conv.strides.back(), 1),
              std::exchange(conv.dilations.back(), 1)};
    std::vector<Expr> before(image->rank());
    std::vector<Expr> after(image->rank());
    before.back() = std::exchange(conv.padBefore.back(), 0);
    after.back() = std::exchange(conv.padAfter.back(), 0);
    image = b.pad(image, before, after);
  }
  const int64_t padded = ceilDiv(channels * window.size, multiple).value() * multiple;
  image = b.materialize(mergeTapsIntoChannels(b, b.view(image, window), padded));
  filters = mergeTapsIntoChannels(b, b.view(filters, Window{last, window.size}), padded);
  return b.composite(conv, {toChannelsFirst(b, image), toChannelsFirst(b, filters)});
}

}  // namespace

Graph padChannels(const Graph& graph, const TargetHooks& hooks, Precision precision) {
  return rewrite(graph, [&](Builder& b, Value node, const std::vector<Value>& operands) -> Value {
    const auto* conv = node->asComposite<Convolution>();
    if (!conv || conv->groups != 1 || node->foldable) return nullptr;
    const Shape& filters = operands[1]->shape();
    const int64_t multiple = hooks.channelsTogether(node, operandTypeFor(node->dtype(), precision));
    // The copy is repaid only where each pixel is then read for many filters and taps.
    constexpr int64_t kFewestReads = 32;
    const int64_t channels = filters[1].value();
    if (channels % multiple == 0 || operands[0]->shape()[1] != channels ||
        elementCount(filters).value() < kFewestReads * channels) {
      return nullptr;
    }
    return withPaddedChannels(b, *conv, operands[0], operands[1], multiple);
  });
}

}  // namespace salicon
