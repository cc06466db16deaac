#include "frontend/ops/microsoft/plain.h"

#include <algorithm>

#include "frontend/ops/standard/operators.h"
#include "ir/graph/axes.h"

namespace salicon::frontend {

Value applyPlain(const OnnxNode& node, Builder& b, std::string_view plain,
                 const std::vector<Value>& operands) {
  constexpr int kOpset = 13;
  const OnnxNode inner = node.withInputs(static_cast<int>(node.integer("opset", kOpset)), operands);
  const auto entry = std::ranges::find(standardOperators(), plain, &Operator::name);
  expect(entry != standardOperators().end(), "an operator has no plain form");
  return tensorOf(entry->import(inner, b).values.front(), "the result");
}

Value toChannelsFirst(Builder& b, Value image) {
  if (image->rank() < 2) refuse("{} has no channels", toString(image->type));
  return moveAxis(b, image, image->rank() - 1, 1);
}

Value toChannelsLast(Builder& b, Value image) { return moveAxis(b, image, 1, image->rank() - 1); }

}  // namespace salicon::frontend
