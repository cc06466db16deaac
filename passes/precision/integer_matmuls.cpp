// With `a` and `w` for the codes, and parameters that do not vary along K,
//
//     sum (a - za) sa (w - zw) sw = sa sw (sum a w - za sum w - zw sum (a - za)).
//
// So the matmul runs on the codes as they are stored, and the rest joins its epilogue.
#include <algorithm>

#include "ir/eval/weight_properties.h"
#include "ir/graph/contraction.h"
#include "ir/graph/rewrite.h"
#include "ir/graph/viewed.h"
#include "ir/graph/weights.h"
#include "passes/precision/passes.h"
#include "passes/precision/scales.h"

namespace salicon {
namespace {

/// A longer sum of products of two differences of bytes could overflow I32.
constexpr int64_t kMostTerms = (int64_t{1} << 31) / (int64_t{255} * 255);

bool isByte(DType dtype) { return dtype == DType::U8 || dtype == DType::I8; }

Value beforeWidening(Value value) {
  while (widens(value)) value = value->operands[0];
  return value;
}

/// An operand that shows `(codes - zero) * scale`. The zero point is I16. It and the scale have the
/// shape of the codes, and may be null.
struct Quantized {
  Viewed viewed;
  Axes labels;
  Value codes = nullptr;
  Value zero = nullptr;
  Value scale = nullptr;

  Value centered(Builder& b) const { return zero ? b.sub(b.cast(codes, DType::I16), zero) : codes; }
  Value show(Builder& b, Value value) const { return viewed.of(b, b.cast(value, DType::I32)); }
};

std::optional<Quantized> asQuantized(Builder& b, Value operand, const Axes& labels) {
  Quantized parts{Viewed(operand), labels};
  Value value = parts.viewed.source;
  if (value->isMap(Opcode::Mul) && value->dtype() == DType::F32) {
    parts.scale = value->operands[1];
    value = value->operands[0];
  }
  value = beforeWidening(value);
  Value zero = nullptr;
  if (value->isMap(Opcode::Sub) && !isByte(value->dtype()) &&
      holdsEveryValueOf(value->dtype(), DType::I8)) {
    zero = value->operands[1];
    value = beforeWidening(value->operands[0]);
  }
  if (!isByte(value->dtype()) || (zero && originalType(zero) != value->dtype()) ||
      !parts.viewed.padsWithZeros()) {
    return std::nullopt;
  }
  parts.codes = value;
  if (zero) {
    const Viewed repeated(zero);
    parts.zero = repeated.of(b, b.cast(beforeWidening(repeated.source), DType::I16));
  }
  return parts;
}

class IntegerMatmul {
 public:
  IntegerMatmul(Builder& b, Value node, Quantized lhs, Quantized rhs)
      : b_(b), node_(node), lhs_(std::move(lhs)), rhs_(std::move(rhs)) {}

  /// Null if a scale varies along K.
  Value build(bool onBytes) {
    Value scale = nullptr;
    for (const Quantized* side : {&lhs_, &rhs_}) {
      if (!side->scale) continue;
      const Value each = movedToResult(*side, side->scale);
      if (!each) return nullptr;
      scale = scale ? b_.mul(scale, each) : each;
    }
    rhs_.codes = keptConstant(rhs_.codes);
    Value result = onBytes ? multiplyBytes() : nullptr;
    result = b_.cast(result ? result : multiplyHalves(), node_->dtype());
    return scale ? b_.mul(result, scale) : result;
  }

 private:
  /// The left operand loses its zero point before the matmul. Weights keep theirs, and so their
  /// size.
  Value multiplyHalves() {
    const Value lhs = lhs_.show(b_, lhs_.centered(b_));
    const Value zero = rhs_.zero && rhs_.codes->foldable ? zeroOf(rhs_) : nullptr;
    const Value sums =
        multiply(lhs, rhs_.show(b_, zero ? rhs_.codes : rhs_.centered(b_)), DType::I16);
    return zero ? b_.sub(sums, b_.mul(sumOverDepth(lhs, lhs_.labels), zero)) : sums;
  }

  /// Null if a zero point varies along K.
  Value multiplyBytes() {
    const Quantized left = recoded(lhs_, DType::U8);
    const Quantized right = recoded(rhs_, DType::I8);
    const Value leftZero = left.zero ? zeroOf(left) : nullptr;
    const Value rightZero = right.zero ? zeroOf(right) : nullptr;
    if ((left.zero && !leftZero) || (right.zero && !rightZero)) return nullptr;

    const Value lhs = showPaddedWithZeroPoint(left);
    const Value rhs = showPaddedWithZeroPoint(right);
    if (!lhs || !rhs) return nullptr;
    Value sums = multiply(lhs, rhs, DType::U8);
    if (leftZero) sums = b_.sub(sums, b_.mul(sumOverDepth(rhs, right.labels), leftZero));
    if (!rightZero) return sums;
    Value totals = sumOverDepth(lhs, left.labels);
    if (leftZero) {
      const Contraction parts(node_);
      const Value terms = b_.cast(b_.dimension(parts.count(parts.k)), DType::I32);
      totals = b_.sub(totals, b_.mul(leftZero, terms));
    }
    return b_.sub(sums, b_.mul(totals, rightZero));
  }

  /// The same numbers, from codes of the given type.
  Quantized recoded(Quantized side, DType dtype) {
    if (side.codes->dtype() == dtype) return side;
    const double shift = dtype == DType::U8 ? 128 : -128;
    side.codes = b_.cast(b_.add(b_.cast(side.codes, DType::I16), shift), dtype);
    if (!side.zero) {
      side.zero = b_.broadcast(b_.scalar(DType::I16, shift), side.codes->shape());
    } else {
      const Viewed repeated(side.zero);
      const Value zero = b_.add(repeated.source, shift);
      side.zero = zero->foldable && relyOn({WeightProperty::Zero}, {zero}) ? nullptr
                                                                           : repeated.of(b_, zero);
    }
    return side;
  }

  /// Null if there is padding and more than one zero point.
  Value showPaddedWithZeroPoint(const Quantized& side) {
    const std::vector<Value>& views = side.viewed.views;
    const auto pad = std::ranges::find_if(views, &Node::asView<Pad>);
    if (!side.zero || pad == views.end()) return side.show(b_, side.codes);
    const Value zero = Viewed(side.zero).source;
    if (elementCount(zero->shape()) != 1) return nullptr;
    const Value padded = b_.add(Viewed(*pad).of(b_, side.centered(b_)), b_.reshape(zero, {}));
    Quantized outer = side;
    outer.viewed.views.assign(views.begin(), pad);
    return outer.show(b_, b_.cast(padded, side.codes->dtype()));
  }

  Value multiply(Value lhs, Value rhs, DType factor) {
    return b_.graph().append(Contract{lhs_.labels, rhs_.labels, DType::I32, factor}, {lhs, rhs},
                             {DType::I32, node_->shape()}, node_->attributes);
  }

  Value sumOverDepth(Value operand, const Axes& labels) {
    Axes depth;
    for (int axis = 0; axis < operand->rank(); ++axis) {
      if (labels[axis] >= node_->rank()) depth.push_back(axis);
    }
    return alongResult(b_, node_, b_.reduce(Opcode::Add, operand, depth, true), labels);
  }

  Value zeroOf(const Quantized& side) {
    const Value zero = movedToResult(side, side.zero);
    return zero ? b_.cast(zero, DType::I32) : nullptr;
  }

  Value movedToResult(const Quantized& side, Value parameter) {
    return forEachResult(b_, node_, side.viewed.of(b_, parameter), side.labels);
  }

  Builder& b_;
  Value node_;
  Quantized lhs_;
  Quantized rhs_;
};

}  // namespace

Graph multiplyAsIntegers(const Graph& graph, const TargetHooks& hooks) {
  return rewrite(graph, [&](Builder& b, Value node, const std::vector<Value>& operands) -> Value {
    const auto* contract = node->as<Contract>();
    if (!contract || node->foldable) return nullptr;
    if (!isFloat(node->dtype()) && contract->operandType != node->dtype()) return nullptr;
    const Contraction parts(node);
    const bool isExact =
        node->dtype() == DType::I32 ||
        (node->dtype() == DType::F32 && parts.count(parts.k).bounds().max <= kMostTerms);
    if (!isExact) return nullptr;
    std::optional<Quantized> lhs = asQuantized(b, operands[0], contract->lhs);
    std::optional<Quantized> rhs = asQuantized(b, operands[1], contract->rhs);
    if (!lhs || !rhs) return nullptr;
    return IntegerMatmul(b, node, *lhs, *rhs).build(hooks.multipliesBytes(node));
  });
}

}  // namespace salicon
