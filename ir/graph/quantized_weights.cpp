#include "ir/graph/quantized_weights.h"

#include <algorithm>
#include <cmath>

#include "ir/graph/weights.h"

namespace salicon {
namespace {

Coordinates positionInOperand(Value view, const Coordinates& position) {
  return sourcePosition(view->as<View>()->step, view->operands[0]->shape(), position).coordinates;
}

bool variesWith(Value value, const Coordinates& position, Expr symbol) {
  if (value->as<View>())
    return variesWith(value->operands[0], positionInOperand(value, position), symbol);
  if (!value->as<Map>()) return flatten(position, value->shape()).dependsOn(symbol);
  return std::ranges::any_of(value->operands,
                             [&](Value operand) { return variesWith(operand, position, symbol); });
}

}  // namespace

std::optional<QuantizedWeights> QuantizedWeights::of(Value operand) {
  QuantizedWeights parts{Viewed(operand)};
  Value product = parts.viewed.source;
  if (product->isMap(Opcode::Cast) && isNarrowFloat(product->dtype()))
    product = product->operands[0];
  if (!product->isMap(Opcode::Mul) || product->dtype() != DType::F32) return std::nullopt;
  const Value difference = product->operands[0];
  if (!difference->isMap(Opcode::Sub) || !difference->operands[0]->isMap(Opcode::Cast))
    return std::nullopt;
  parts.scale = product->operands[1];
  parts.zero = difference->operands[1];
  parts.codes = difference->operands[0]->operands[0];
  if (parts.codes->isMap(Opcode::Bitcast)) parts.codes = parts.codes->operands[0];

  const DType dtype = parts.codes->dtype();
  const bool areCodes = dtype == DType::U4 || dtype == DType::U2 ||
                        (dtype == DType::U8 && keptConstant(Viewed(parts.codes).source)->foldable);
  return areCodes ? std::optional(parts) : std::nullopt;
}

std::optional<int64_t> QuantizedWeights::commonZero() const {
  Value source = zero;
  while (source->as<View>() || widens(source)) source = source->operands[0];
  const auto* constant = source->as<Constant>();
  if (!constant || constant->guards || constant->tensor.size() != 1) return std::nullopt;
  const double value = constant->tensor.at(0).toDouble();
  if (value != std::round(value) || std::abs(value) > UINT8_MAX) return std::nullopt;
  return static_cast<int64_t>(value);
}

bool QuantizedWeights::sharesParameters(Coordinates position, Expr symbol) const {
  for (Value view : viewed.views) position = positionInOperand(view, position);
  return !variesWith(scale, position, symbol) && !variesWith(zero, position, symbol);
}

}  // namespace salicon
