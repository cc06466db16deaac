#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "frontend/node/broadcasting.h"
#include "frontend/node/conditions.h"
#include "frontend/node/support.h"
#include "frontend/ops/standard/operators.h"
#include "ir/eval/evaluator.h"
#include "ir/graph/coded_types.h"

namespace salicon::frontend {
namespace {

Operator unary(std::string_view name, Opcode opcode) {
  return {name, [=](const OnnxNode& node, Builder& b) { return b.map(opcode, {node.input(0)}); }};
}

/// Before opset 7 an attribute said where the second operand's axes go.
Value secondOperand(const OnnxNode& node, Builder& b) {
  if (node.opset() < 7) node.ignore({"axis"});
  if (!node.flag("broadcast") || !node.has("axis")) return node.input(1);
  const int rank = node.input(0)->rank();
  return alignAt(b, node.input(1), node.axis(rank), rank);
}

/// The first two inputs, which broadcast together.
std::vector<Value> operandPair(const OnnxNode& node, Builder& b) {
  return broadcastTogetherInRun(b, {node.input(0), secondOperand(node, b)});
}

Operator binary(std::string_view name, Opcode opcode) {
  return {name,
          [=](const OnnxNode& node, Builder& b) { return b.map(opcode, operandPair(node, b)); }};
}

Operator mirrored(std::string_view name, Opcode opcode) {
  return {name, [=](const OnnxNode& node, Builder& b) {
            const std::vector<Value> pair = operandPair(node, b);
            return b.map(opcode, {pair[1], pair[0]});
          }};
}

Value combineInputs(const OnnxNode& node, Builder& b, Opcode opcode) {
  Value total = nullptr;
  for (Value input : broadcastTogetherInRun(b, node.inputs()))
    total = total ? b.map(opcode, {total, input}) : input;
  return total;
}

Operator variadic(std::string_view name, Opcode opcode) {
  return {name, [=](const OnnxNode& node, Builder& b) { return combineInputs(node, b, opcode); }};
}

/// A function that has no opcode of its own.
Operator formula(std::string_view name, Value (*function)(Builder&, Value)) {
  return {name, [=](const OnnxNode& node, Builder& b) {
            return b.cast(function(b, widen(b, node.input(0))), node.input(0)->dtype());
          }};
}

Value withSignOf(Builder& b, Value magnitude, Value x) {
  return b.select(b.less(x, 0.0), b.map(Opcode::Neg, {magnitude}), magnitude);
}

Value reciprocal(Builder& b, Value x) { return b.div(1.0, x); }

Value sign(Builder& b, Value x) {
  const Value negative = b.select(b.less(x, 0.0), b.scalar(x->dtype(), -1), x);
  return b.select(b.less(0.0, x), b.scalar(x->dtype(), 1), negative);
}

Value tangent(Builder& b, Value x) {
  return b.div(b.map(Opcode::Sin, {x}), b.map(Opcode::Cos, {x}));
}

/// 1 - x * x is factored, which keeps its digits near 1.
Value inverseSine(Builder& b, Value x) {
  const Value cosine = power(b, b.mul(b.sub(1.0, x), b.add(x, 1.0)), 0.5);
  return b.map(Opcode::Atan, {b.div(x, cosine)});
}

Value inverseCosine(Builder& b, Value x) {
  const Value tangentOfHalf = power(b, b.div(b.sub(1.0, x), b.add(x, 1.0)), 0.5);
  return b.mul(b.map(Opcode::Atan, {tangentOfHalf}), 2.0);
}

/// exp(x) overflows before its half does, so it is taken as a square and halved in between.
Value hyperbolicCosine(Builder& b, Value x) {
  const auto halfOfSquare = [&](Value root) { return b.mul(b.mul(root, 0.5), root); };
  const Value root = b.map(Opcode::Exp, {b.mul(b.map(Opcode::Abs, {x}), 0.5)});
  const Value larger = halfOfSquare(root);
  return b.add(larger, halfOfSquare(reciprocal(b, root)));
}

/// The difference of two exponentials would cancel near 0.
Value hyperbolicSine(Builder& b, Value x) {
  return b.mul(b.map(Opcode::Tanh, {x}), hyperbolicCosine(b, x));
}

/// Where x * x might overflow, both inverse hyperbolic functions are log(2x).
Value orLogOfDouble(Builder& b, Value x, Value moderate) {
  return b.select(b.less(x, 1e9), moderate, b.add(b.map(Opcode::Log, {x}), std::numbers::ln2));
}

Value inverseHyperbolicSine(Builder& b, Value x) {
  const Value magnitude = b.map(Opcode::Abs, {x});
  const Value square = b.mul(x, x);
  const Value excess = b.div(square, b.add(b.map(Opcode::Sqrt, {b.add(square, 1.0)}), 1.0));
  return withSignOf(b, orLogOfDouble(b, magnitude, logOfOnePlus(b, b.add(magnitude, excess))), x);
}

Value inverseHyperbolicCosine(Builder& b, Value x) {
  const Value excess = b.sub(x, 1.0);
  const Value root = b.mul(power(b, excess, 0.5), power(b, b.add(x, 1.0), 0.5));
  return orLogOfDouble(b, x, logOfOnePlus(b, b.add(excess, root)));
}

Value inverseHyperbolicTangent(Builder& b, Value x) {
  return b.mul(b.sub(logOfOnePlus(b, x), logOfOnePlus(b, b.map(Opcode::Neg, {x}))), 0.5);
}

/// A zero keeps its sign.
Value signedLogOfOnePlus(Builder& b, Value x) {
  return b.select(isEqual(b, x, 0.0), x, logOfOnePlus(b, x));
}

Value importMean(const OnnxNode& node, Builder& b) {
  return b.div(combineInputs(node, b, Opcode::Add), static_cast<double>(node.inputs().size()));
}

Value importMod(const OnnxNode& node, Builder& b) {
  const std::vector<Value> pair = operandPair(node, b);
  const Value divisor = pair[1];
  const Value remainder = b.map(Opcode::Rem, pair);
  if (node.flag("fmod")) return remainder;
  const Value signsDiffer = b.map(Opcode::Xor, {b.less(remainder, 0.0), b.less(divisor, 0.0)});
  const Value shifted = b.select(signsDiffer, b.add(remainder, divisor), remainder);
  const Value result = b.select(isEqual(b, remainder, 0.0), remainder, shifted);
  if (!isFloat(result->dtype())) return result;
  // A zero takes the divisor's sign. Adding 0 makes it positive, and keeps its gradient.
  const Value negated = b.map(Opcode::Neg, {b.sub(0.0, result)});
  return b.select(b.less(divisor, 0.0), negated, b.add(result, 0.0));
}

/// The most bits that the magnitude of an integer exponent takes.
int exponentBits(Value exponent) {
  if (!exponent->foldable) return std::min(bitsOf(exponent->dtype()), 63);
  const Tensor values = fold(exponent);
  int bits = 0;
  for (int64_t i = 0; i < values.size(); ++i) {
    const auto value = static_cast<uint64_t>(values.at(i).integer);
    bits = std::max<int>(bits, std::bit_width(values.at(i).integer < 0 ? 0 - value : value));
  }
  return std::min(bits, 63);
}

Value isOdd(Builder& b, Value x) { return b.cast(b.map(Opcode::And, x, 1.0), DType::Bool); }

/// By repeated squaring, since a double holds only 53 of an integer's bits. It wraps as Mul does.
/// A negative power is a reciprocal, which truncates to 0 unless the base is 1 or -1.
Value integerPower(Builder& b, Value base, Value exponent) {
  const int bits = exponentBits(exponent);
  exponent = b.cast(exponent, DType::I64);
  const Value magnitude = b.map(Opcode::Abs, {exponent});
  const Value one = b.scalar(base->dtype(), 1);
  Value result = b.broadcast(one, base->shape());
  Value square = base;
  for (int bit = 0; bit < bits; ++bit) {
    const Value isSet = b.cast(b.map(Opcode::And, magnitude, std::ldexp(1, bit)), DType::Bool);
    result = b.mul(result, b.select(isSet, square, one));
    square = b.mul(square, square);
  }
  const Value isUnit = isEqual(b, b.map(Opcode::Abs, {base}), 1.0);
  return onlyWhere(b, eitherOf(b, isAtMost(b, 0.0, exponent), isUnit), result);
}

Value powerOfInteger(const OnnxNode& node, Builder& b, Value base, Value exponent) {
  const bool isKnown = exponent->foldable && elementCount(exponent->shape()) == 1;
  // Plain products, which shape arithmetic can follow.
  if (const double known = isKnown ? node.scalarOf(1).toDouble() : 0;
      known == 1 || known == 2 || known == 3) {
    return expand(b, power(b, base, known), exponent->shape());
  }
  if (!isFloat(exponent->dtype())) return integerPower(b, base, exponent);
  const Value real = b.cast(exponent, DType::F64);
  // A GPU's pow may fall just short of a whole number, which the cast would then truncate.
  const Value rough = b.mul(b.map(Opcode::Pow, {b.cast(base, DType::F64), real}), 1 + 0x1p-50);
  const Value whole = b.cast(exponent, DType::I8);
  const Value isWhole = isEqual(b, b.cast(whole, DType::F64), real);
  return b.select(isWhole, integerPower(b, base, whole), b.cast(rough, base->dtype()));
}

Value importPow(const OnnxNode& node, Builder& b) {
  const std::vector<Value> pair = operandPair(node, b);
  const Value base = pair[0];
  const Value exponent = pair[1];
  if (!isFloat(base->dtype())) return powerOfInteger(node, b, base, exponent);
  // A float's exponent may be trained, so a known one is left for the passes to simplify.
  const Value wide = widen(b, base);
  Value result = b.map(Opcode::Pow, {wide, b.cast(exponent, wide->dtype())});
  // An odd exponent that a float cannot hold is rounded to an even one.
  constexpr int kFloatDigits = 24;
  if (!isFloat(exponent->dtype()) && exponentBits(exponent) > kFloatDigits) {
    const Value isNegative = bothOf(b, b.less(wide, 0.0), isOdd(b, exponent));
    result = b.select(isNegative, b.map(Opcode::Neg, {b.map(Opcode::Abs, {result})}), result);
  }
  return b.cast(result, base->dtype());
}

/// Multiplies or divides by a power of two. The table ends in 0, for shifts that leave no bits.
Value importBitShift(const OnnxNode& node, Builder& b) {
  const std::vector<Value> pair = operandPair(node, b);
  const Value x = pair[0];
  if (isFloat(x->dtype()) || x->dtype() == DType::Bool || isFloat(pair[1]->dtype())) {
    refuse("it takes only integers");
  }
  const int bits = 8 * bytesOf(x->dtype());
  Integers powers(bits + 1, 0);
  for (int bit = 0; bit < bits; ++bit) powers[bit] = static_cast<int64_t>(uint64_t{1} << bit);
  const Value table = b.constant(Tensor::ofIntegers(x->dtype(), {bits + 1}, powers));
  const Value given = b.cast(pair[1], DType::U64);
  const Value factor =
      b.gather(table, b.cast(b.min(given, static_cast<double>(bits)), DType::I64), 0);
  if (node.choice("direction", {"LEFT", "RIGHT"}) == "LEFT") return b.mul(x, factor);
  if (!isSigned(x->dtype())) return b.div(x, factor);
  // Complementing a negative number before and after shifts its sign in.
  const Value sign = onlyWhere(b, b.less(x, 0.0), b.scalar(x->dtype(), -1));
  return b.map(Opcode::Xor, {b.div(b.map(Opcode::Xor, {x, sign}), factor), sign});
}

Value importIsInf(const OnnxNode& node, Builder& b) {
  const Value x = decode(b, node.input(0));
  const bool positive = node.flag("detect_positive", true);
  const bool negative = node.flag("detect_negative", true);
  if (!positive && !negative) return b.broadcast(b.scalar(DType::Bool, 0), x->shape());
  return b.map(Opcode::Equal, positive && negative ? b.map(Opcode::Abs, {x}) : x,
               positive ? INFINITY : -INFINITY);
}

Value importIsNaN(const OnnxNode& node, Builder& b) { return isNaN(b, decode(b, node.input(0))); }

Value importWhere(const OnnxNode& node, Builder& b) {
  return b.map(Opcode::Select,
               broadcastTogetherInRun(b, {node.input(0), node.input(1), node.input(2)}));
}

}  // namespace

Operators elementwiseOperators() {
  return {
      unary("Abs", Opcode::Abs),
      formula("Acos", inverseCosine),
      formula("Acosh", inverseHyperbolicCosine),
      binary("Add", Opcode::Add),
      binary("And", Opcode::And),
      formula("Asin", inverseSine),
      formula("Asinh", inverseHyperbolicSine),
      unary("Atan", Opcode::Atan),
      formula("Atanh", inverseHyperbolicTangent),
      {"BitShift", importBitShift},
      binary("BitwiseAnd", Opcode::And),
      unary("BitwiseNot", Opcode::Not),
      binary("BitwiseOr", Opcode::Or),
      binary("BitwiseXor", Opcode::Xor),
      unary("Ceil", Opcode::Ceil),
      unary("Cos", Opcode::Cos),
      formula("Cosh", hyperbolicCosine),
      binary("Div", Opcode::Div),
      binary("Equal", Opcode::Equal),
      unary("Erf", Opcode::Erf),
      unary("Exp", Opcode::Exp),
      formula("Expm1", exponentialMinusOne),
      unary("Floor", Opcode::Floor),
      mirrored("Greater", Opcode::Less),
      mirrored("GreaterOrEqual", Opcode::LessEqual),
      {"IsInf", importIsInf},
      {"IsNaN", importIsNaN},
      binary("Less", Opcode::Less),
      binary("LessOrEqual", Opcode::LessEqual),
      unary("Log", Opcode::Log),
      formula("Log1p", signedLogOfOnePlus),
      variadic("Max", Opcode::Max),
      {"Mean", importMean},
      variadic("Min", Opcode::Min),
      {"Mod", importMod},
      binary("Mul", Opcode::Mul),
      unary("Neg", Opcode::Neg),
      unary("Not", Opcode::Not),
      binary("Or", Opcode::Or),
      {"Pow", importPow},
      formula("Reciprocal", reciprocal),
      unary("Round", Opcode::Round),
      formula("Sign", sign),
      unary("Sin", Opcode::Sin),
      formula("Sinh", hyperbolicSine),
      unary("Sqrt", Opcode::Sqrt),
      binary("Sub", Opcode::Sub),
      variadic("Sum", Opcode::Add),
      formula("Tan", tangent),
      unary("Tanh", Opcode::Tanh),
      {"Where", importWhere},
      binary("Xor", Opcode::Xor),
  };
}

}  // namespace salicon::frontend
