// The elementary functions. Each reduces its argument to a short range, over which a polynomial is
// a minimax or a Chebyshev fit.
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>

#include <cmath>
#include <functional>
#include <numbers>

#include "backend/cpu/llvm/real.h"
#include "ir/support/error.h"

namespace salicon::cpu {
namespace {

/// ln(2) in two parts, of which the first multiplies any exponent exactly.
std::pair<double, double> ln2For(Real x) {
  return x.isDouble() ? std::pair(0x1.62e42feep-1, 0x1.a39ef35793c76p-33)
                      : std::pair(0.693359375, -2.1219444005469057e-4);
}

/// A whole number, as a float and as an integer of the same width.
struct Whole {
  Real real;
  llvm::Value* integer;
};

/// Adding this rounds to an integer, and leaves that in the low bits.
Real rounderFor(Real x) { return x.like(std::ldexp(1.5, x.fractionBits())); }

Whole nearestMultiple(Real x, double unit) {
  const Real rounder = rounderFor(x);
  const Real shifted = x.times(1 / unit, rounder);
  return {shifted - rounder, x.ir().CreateSub(shifted.bits(), rounder.bits())};
}

Real twoTo(llvm::Value* exponent, Real like) {
  IRBuilder& ir = like.ir();
  return like.withBits(
      ir.CreateAdd(ir.CreateShl(exponent, like.fractionBits()), like.like(1).bits()));
}

/// In two factors, because the exponent may be just beyond those of the normal numbers.
Real scaled(Real x, llvm::Value* exponent) {
  llvm::Value* half = x.ir().CreateAShr(exponent, 1);
  const Real partly = x * twoTo(half, x);
  return partly * twoTo(x.ir().CreateSub(exponent, half), x);
}

// Exponentials: e^x = 2^n * e^r, with |r| <= ln(2) / 2.

std::pair<Whole, Real> reduceByLn2(Real x) {
  const auto [high, low] = ln2For(x);
  const Whole n = nearestMultiple(x, std::numbers::ln2);
  return {n, n.real.times(-low, n.real.times(-high, x))};
}

/// (e^r - 1 - r) / r^2, for F64.
Real exponentialTail(Real r) {
  return r.polynomial({2.09147553258932e-09, 2.5105312729622103e-08, 2.755727347871858e-07,
                       2.755725517000089e-06, 2.480158732567746e-05, 0.0001984126987500228,
                       0.0013888888888883711, 0.008333333333326084, 0.04166666666666667,
                       0.1666666666666667, 0.5});
}

/// Beyond these, the exponential of an F64 is 0 or infinite.
Real boundedExponent(Real x) { return x.atLeast(-746).atMost(710); }

Real exponential(Real x) {
  if (x.isDouble()) {
    const auto [n, r] = reduceByLn2(boundedExponent(x));
    return scaled(exponentialTail(r).times(r, 1).times(r, 1), n.integer);
  }
  const auto [n, r] = reduceByLn2(x);
  const Real power =
      r.polynomial({0.00139505218, 0.00836890842, 0.0416662053, 0.166665187, 0.50000001, 1, 1});
  // Where the result is a normal number, it is enough to add n to the exponent's bits.
  llvm::Value* shifted = x.ir().CreateShl(n.integer, x.fractionBits());
  const Real normal = x.withBits(x.ir().CreateAdd(power.bits(), shifted));
  const Real infiniteOrNaN = x + INFINITY;
  const Real unlessSmall = infiniteOrNaN.unless(x < 0x1.62e43p6, normal);
  return unlessSmall.unless(x < -87.33654, 0);
}

/// Only its last addition rounds by much, so a result that F64 can hold is exact.
Real exponential(const RealPair& x) {
  const auto [high, low] = ln2For(x.high);
  const Real bounded = boundedExponent(x.high);
  const Real rest = x.high.like(0).unless(bounded.equals(x.high), x.low);
  const Whole n = nearestMultiple(bounded, std::numbers::ln2);
  const Real most = n.real.times(-high, bounded);
  const auto [r, lost] = RealPair::sum(most, n.real.times(-low, rest));
  const RealPair linear = RealPair::sum(r.like(1), r);
  const Real small = lost.times(linear.high, linear.low);
  const Real square = r * r;
  return scaled(linear.high + square.times(exponentialTail(r), small), n.integer);
}

/// An odd function that rounds to 1 from `limit` on, and is `size` for a smaller |x|.
Real saturating(Real x, double limit, Real size) {
  return size.unless(x.abs() > limit, 1).withSignOf(x);
}

Real hyperbolicTangent(Real x) {
  const Real size = x.abs();
  if (x.isDouble()) {
    // t / (t + 2) for t = e^2x - 1, which is taken without cancelling.
    const auto [n, r] = reduceByLn2(size.atMost(20) * 2);
    const Real scale = twoTo(n.integer, x);
    const Real excess = (exponentialTail(r) * r).times(r, r);
    const Real t = scale.times(excess, scale - 1);
    return (t / (t + 2)).withSignOf(x);
  }
  const Real square = size * size;
  const Real above =
      square.polynomial({1.33191076e-08, 2.05835095e-05, 0.00349403638, 0.133797199, 1});
  const Real below =
      square.polynomial({7.76203478e-07, 0.000328309572, 0.0258710813, 0.467130363, 1});
  return saturating(x, 9.02, (size * above / below).atMost(1));
}

Real errorFunction(Real x) {
  if (x.isDouble()) {
    const Real size = x.abs().atMost(6);
    const Real square = size * size;
    const Real near =
        square.polynomial({-7.795898826998504e-10, 1.3720064546775592e-08, -1.620848380187118e-07,
                           1.6447424703317288e-06, -1.4924736907419654e-05, 0.00012055294904839707,
                           -0.0008548325975389692, 0.0052239776071164225, -0.02686617064323777,
                           0.11283791670945006, -0.37612638903183543, 0.12837916709551256});
    const Real beyond = size - 2;
    const Real scaledComplement =
        (beyond / (size + 2))
            .polynomial({-2.22812957637235e-07, 4.146302183268488e-06, 1.859427387429402e-06,
                         -1.4166339069117108e-05, -2.7640727821912852e-05, 2.7560352756678313e-05,
                         0.00017436477257256738, 4.355265359817883e-05, -0.0009819771114740715,
                         -0.0008471431229415333, 0.006997461739200575, 0.0037328924016564484,
                         -0.07897858101571269, 0.24165819424248763, -0.4271858474139585,
                         0.2553956763105057});
    const Real far = (-exponential(-square)).times(scaledComplement, 1);
    const Real small = size.times(near, size);
    return far.unless(size < 1, small).withSignOf(x);
  }
  // erfc(x) = (1 + e)^-8 for a polynomial e. Squaring e itself keeps the digits near 0, and the
  // division rounds once near 1, where GELU's 1 + erf(x) cancels.
  const Real size = x.abs();
  Real e = size *
           size.polynomial({5.80614464e-06, -1.31039757e-05, 6.54785962e-05, 0.000203645903,
                            0.00138426259, 0.00334582148, 0.0245489855, 0.0895238061, 0.141047407});
  for (int squaring = 0; squaring < 3; ++squaring) e = e.times(e, e + e);
  return saturating(x, 3.92, e / (e + 1));
}

// Logarithms: x = 2^n * (1 + f) with 1 + f within a factor of sqrt(2) from 1, and
// log(1 + f) = 2 * atanh(s) for s = f / (2 + f).

/// n and f, for a positive normal number.
std::pair<Real, Real> splitNormal(Real x) {
  IRBuilder& ir = x.ir();
  llvm::Value* bits = x.bits();
  llvm::Value* n =
      ir.CreateAShr(ir.CreateSub(bits, x.like(std::numbers::sqrt2 / 2).bits()), x.fractionBits());
  const Real rounder = rounderFor(x);
  return {x.withBits(ir.CreateAdd(rounder.bits(), n)) - rounder,
          x.withBits(ir.CreateSub(bits, ir.CreateShl(n, x.fractionBits()))) - 1};
}

/// The same for a subnormal one too.
std::pair<Real, Real> splitPositive(Real x) {
  constexpr int kShift = 64;
  llvm::Value* isSubnormal = x < (x.isDouble() ? 0x1p-1022 : 0x1p-126);
  const auto [n, f] = splitNormal(x * x.like(1).unless(isSubnormal, std::ldexp(1, kShift)));
  return {n - x.like(0).unless(isSubnormal, kShift), f};
}

/// The logarithm of any `x`, given that of a positive and finite one.
Real withSpecialLogarithms(Real usual, Real x) {
  const Real unlessHuge = x.unless(x < INFINITY, usual);
  const Real unlessNegative = unlessHuge.unless(x < 0, NAN);
  return unlessNegative.unless(x.equals(0), -INFINITY);
}

Real logarithm(Real x) {
  const auto [n, f] = splitPositive(x);
  const Real s = f / (f + 2);
  const Real z = s * s;
  const Real tail = x.isDouble()
                        ? z.polynomial({0.14617807153462828, 0.15331611722050653,
                                        0.18182892432537032, 0.22222211089379493,
                                        0.28571428626253836, 0.3999999999989889, 0.666666666666667})
                        : z.polynomial({0.295809859, 0.399887577, 0.666666851});
  // 2s = f - s * f, so the rounding of s touches only a correction to f.
  const auto [high, low] = ln2For(x);
  const Real excess = z.times(tail, -f);
  const Real correction = s.times(excess, n * low);
  return withSpecialLogarithms(n.times(high, f + correction), x);
}

/// Of an F64, to about 64 bits.
RealPair longLogarithm(Real x) {
  const auto [n, f] = splitPositive(x);
  const RealPair divisor = RealPair::sum(x.like(2), f);
  const Real quotient = f / divisor.high;
  const RealPair back = RealPair::product(quotient, divisor.high);
  const Real remainder = (f - back.high) - back.low;
  const RealPair s{quotient, (-quotient).times(divisor.low, remainder) / divisor.high};
  const RealPair z = s * s;
  const Real tail = z.high.polynomial({0.1172432706088951, 0.11706126464558674, 0.13334808798812547,
                                       0.15384594887007175, 0.18181818336099848,
                                       0.22222222221652765, 0.2857142857142937, 0.4});
  const RealPair twoThirds{x.like(2.0 / 3), x.like(0x1.5555555555555p-55)};
  const RealPair factor = twoThirds + RealPair{z.high * tail, z.low * tail};
  const RealPair cubic = z * s * factor;
  const RealPair ofFraction = RealPair{s.high * 2, s.low * 2} + cubic;
  const auto [high, low] = ln2For(x);
  const RealPair total = RealPair{n * high, n * low} + ofFraction;
  const RealPair rounded = RealPair::sum(total.high, total.low);
  return {withSpecialLogarithms(rounded.high, x), rounded.low};
}

/// For a base that is not negative. The logarithm needs as many more digits as the result's
/// exponent has.
Real powerOfSize(Real size, Real y) {
  if (size.isDouble()) return exponential(longLogarithm(size) * RealPair{y, y.like(0)});
  const Real wide = size.widened();
  const auto [twos, f] = splitNormal(wide);
  const Real s = f / (f + 2);
  const Real ofFraction =
      s * (s * s).polynomial({0.1936388498667449, 0.2219133742806305, 0.28571755535033005,
                              0.3999999879244169, 0.6666666666737868, 2});
  const Real exponent = withSpecialLogarithms(twos.times(std::numbers::ln2, ofFraction), wide);
  const Real bounded = (exponent * y.widened()).atLeast(-110).atMost(90);
  const Whole n = nearestMultiple(bounded, std::numbers::ln2);
  const Real power =
      n.real.times(-std::numbers::ln2, bounded)
          .polynomial({2.485969439475207e-05, 0.00019899390183679232, 0.001388885390994504,
                       0.008333298344023092, 0.041666666719295684, 0.1666666671931248, 0.5, 1, 1});
  return (power * twoTo(n.integer, wide)).narrowed();
}

/// With the special cases of C's `pow`.
Real raised(Real x, Real y) {
  IRBuilder& ir = x.ir();
  const Real size = x.abs();
  Real result = powerOfSize(size, y);
  llvm::Value* isWhole = y.floor().equals(y);
  const Real half = y * 0.5;
  llvm::Value* isOdd = ir.CreateAnd(isWhole, half.floor() < half);
  llvm::Value* isUnit = ir.CreateAnd(size.equals(1), isWhole);
  isUnit = ir.CreateOr(isUnit, x.equals(1));
  result = result.unless(ir.CreateOr(isUnit, y.equals(0)), 1);
  result = result.unless(isOdd, result.withSignOf(x));
  llvm::Value* isNegative = x < 0;
  isNegative = ir.CreateAnd(isNegative, size < INFINITY);
  return result.unless(ir.CreateAnd(isNegative, ir.CreateNot(isWhole)), NAN);
}

/// `usual`, but in the lanes where the condition holds, which must be rare, what libm gives for
/// `x`. `callLibm` takes one element of that, and the number of its lane unless it is a scalar.
Real withLibmWhere(llvm::Value* condition, Real x, Real usual,
                   const std::function<llvm::Value*(llvm::Value*, llvm::Value*)>& callLibm) {
  IRBuilder& ir = x.ir();
  const auto newBlock = [&](llvm::StringRef name) {
    return llvm::BasicBlock::Create(ir.getContext(), name, ir.GetInsertBlock()->getParent());
  };
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(x.value()->getType());
  llvm::BasicBlock* before = ir.GetInsertBlock();
  llvm::BasicBlock* eachLane = newBlock("libm");
  llvm::BasicBlock* after = newBlock("after");
  ir.CreateCondBr(vector ? ir.CreateOrReduce(condition) : condition, eachLane, after,
                  llvm::MDBuilder(ir.getContext()).createUnlikelyBranchWeights());

  ir.SetInsertPoint(eachLane);
  llvm::Value* exact = nullptr;
  if (vector) {
    llvm::PHINode* lane = ir.CreatePHI(ir.getInt32Ty(), 2);
    llvm::PHINode* sofar = ir.CreatePHI(x.value()->getType(), 2);
    llvm::Value* own = callLibm(ir.CreateExtractElement(sofar, lane), lane);
    exact = ir.CreateInsertElement(sofar, own, lane);
    llvm::Value* next = ir.CreateAdd(lane, ir.getInt32(1));
    lane->addIncoming(ir.getInt32(0), before);
    lane->addIncoming(next, eachLane);
    sofar->addIncoming(x.value(), before);
    sofar->addIncoming(exact, eachLane);
    ir.CreateCondBr(ir.CreateICmpEQ(next, ir.getInt32(vector->getNumElements())), after, eachLane);
  } else {
    exact = callLibm(x.value(), nullptr);
    ir.CreateBr(after);
  }

  ir.SetInsertPoint(after);
  llvm::PHINode* rare = ir.CreatePHI(x.value()->getType(), 2);
  rare->addIncoming(usual.value(), before);
  rare->addIncoming(exact, eachLane);
  return usual.unless(condition, Real(ir, rare));
}

/// |x| = n * pi / 2 + r, with |r| <= pi / 4. That is done in F64, with pi / 2 in parts of 33 bits,
/// which an `n` of up to 20 bits multiplies exactly.
Real sineOrCosine(Real x, bool isCosine) {
  IRBuilder& ir = x.ir();
  const Real size = x.abs();
  const Real wide = size.widened();
  const Whole n = nearestMultiple(wide, std::numbers::pi / 2);
  Real r = n.real.times(-0x1.921fb544p0, wide);
  if (x.isDouble()) {
    r = n.real.times(-0x1.0b4611a6p-34, r);
    r = r - n.real.times(0x1.3198a2ep-69, n.real * 0x1.b839a252049cp-104);
  } else {
    r = n.real.times(-0x1.0b4611a626331p-34, r).narrowed();
  }
  const Real z = r * r;
  const Real sineTail =
      x.isDouble()
          ? z.polynomial({1.5917988979397204e-10, -2.505112989645018e-08, 2.7557316093198404e-06,
                          -0.00019841269836740532, 0.008333333333330936, -0.16666666666666666})
          : z.polynomial({-0.000195876391, 0.0083327471, -0.166666647});
  const Real cosine = x.isDouble()
                          ? z.polynomial({-1.1382544645349108e-11, 2.087614504941318e-09,
                                          -2.755731726587808e-07, 2.48015872987544e-05,
                                          -0.0013888888888887389, 0.041666666666666664, -0.5, 1})
                          : z.polynomial({2.45476898e-05, -0.00138883019, 0.0416666647, -0.5, 1});
  const Real sine = (z * sineTail).times(r, r);

  llvm::Value* bits = x.bits();
  llvm::Value* quadrant = ir.CreateAdd(ir.CreateTrunc(n.integer, bits->getType()),
                                       llvm::ConstantInt::get(bits->getType(), isCosine ? 1 : 0));
  const Real chosen = sine.unless(ir.CreateIsNotNull(ir.CreateAnd(quadrant, 1)), cosine);
  llvm::Value* flips = ir.CreateShl(quadrant, bits->getType()->getScalarSizeInBits() - 2);
  if (!isCosine) flips = ir.CreateXor(flips, bits);
  flips = ir.CreateAnd(flips, x.like(-0.0).bits());
  const Real usual = x.withBits(ir.CreateXor(chosen.bits(), flips));
  return withLibmWhere(size > 0x1p20, x, usual, [&](llvm::Value* element, llvm::Value* /*lane*/) {
    return ir.CreateUnaryIntrinsic(isCosine ? llvm::Intrinsic::cos : llvm::Intrinsic::sin, element);
  });
}

/// C's `fmod`. A quotient of up to 26 bits times the divisor is exact in F64, or in a pair of them.
/// Rounding may have made that quotient one too large.
Real remainderOf(Real x, Real y) {
  IRBuilder& ir = x.ir();
  const Real dividend = x.abs().widened();
  const Real divisor = y.abs().widened();
  const Real quotient = (dividend / divisor).floor();
  Real rest = (-quotient).times(divisor, dividend);
  if (x.isDouble()) {
    const RealPair taken = RealPair::product(quotient, divisor);
    rest = (dividend - taken.high) - taken.low;
    llvm::Value* isTooFar = rest < 0;
    rest = rest.unless(isTooFar, rest + divisor);
  }
  llvm::Value* isUsual = quotient < 0x1p26;
  isUsual = ir.CreateAnd(isUsual, divisor > 0x1p-900);
  isUsual = ir.CreateAnd(isUsual, divisor < 0x1p900);
  const Real usual = (x.isDouble() ? rest : rest.narrowed()).withSignOf(x);
  return withLibmWhere(
      ir.CreateNot(isUsual), x, usual, [&](llvm::Value* element, llvm::Value* lane) {
        return ir.CreateFRem(element, lane ? ir.CreateExtractElement(y.value(), lane) : y.value());
      });
}

/// Beyond 1, it is pi / 2 less that of the reciprocal.
Real arcTangent(Real x) {
  const Real size = x.abs();
  llvm::Value* isLarge = size > 1;
  const Real t = size.unless(isLarge, x.like(1) / size);
  const Real z = t * t;
  const Real tail =
      x.isDouble()
          ? z.polynomial({-1.1832505417458077e-05, 0.00013687248531380763, -0.0007518472526925902,
                          0.0026229778918920284,   -0.006575683344123301,  0.012756172907652435,
                          -0.02023870698634692,    0.027567942297304703,   -0.033750132001593,
                          0.03872640214041231,     -0.04308119655329895,   0.047520867735764714,
                          -0.052612657357094084,   0.05882074956371286,    -0.06666636435777691,
                          0.07692305354678655,     -0.09090908969557403,   0.11111111107234799,
                          -0.14285714285648404,    0.19999999999999554,    -0.3333333333333333})
          : z.polynomial({-0.00238699732, 0.0135077714, -0.035871539, 0.0625016944, -0.0865688043,
                          0.110337641, -0.142785687, 0.199997393, -0.333333317});
  const Real angle = (z * tail).times(t, t);
  return angle.unless(isLarge, -angle + std::numbers::pi / 2).withSignOf(x);
}

}  // namespace

llvm::Value* approximate(IRBuilder& ir, Opcode opcode, llvm::ArrayRef<llvm::Value*> operands) {
  const Real x(ir, operands[0]);
  switch (opcode) {
    case Opcode::Exp:
      return exponential(x).value();
    case Opcode::Log:
      return logarithm(x).value();
    case Opcode::Pow:
      return raised(x, Real(ir, operands[1])).value();
    case Opcode::Rem:
      return remainderOf(x, Real(ir, operands[1])).value();
    case Opcode::Tanh:
      return hyperbolicTangent(x).value();
    case Opcode::Erf:
      return errorFunction(x).value();
    case Opcode::Sin:
    case Opcode::Cos:
      return sineOrCosine(x, opcode == Opcode::Cos).value();
    case Opcode::Atan:
      return arcTangent(x).value();
    default:
      internalError("an opcode is no elementary function");
  }
}

}  // namespace salicon::cpu
