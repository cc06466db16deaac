#include "backend/common/signal/stockham.h"

#include <cmath>
#include <numbers>

namespace salicon {
namespace {

using kernel::Vector;
using Complexes = std::vector<ComplexVector>;

// Braces evaluate in order, so the statements' order is the same with every compiler.

ComplexVector operator+(const ComplexVector& lhs, const ComplexVector& rhs) {
  return {lhs.real + rhs.real, lhs.imaginary + rhs.imaginary};
}

ComplexVector operator-(const ComplexVector& lhs, const ComplexVector& rhs) {
  return {lhs.real - rhs.real, lhs.imaginary - rhs.imaginary};
}

ComplexVector operator*(const ComplexVector& lhs, const ComplexVector& rhs) {
  const Vector across = kernel::compute(Opcode::Neg, {lhs.imaginary * rhs.imaginary});
  return {fma(lhs.real, rhs.real, across), fma(lhs.real, rhs.imaginary, lhs.imaginary * rhs.real)};
}

/// `x - iy` and `x + iy`.
std::pair<ComplexVector, ComplexVector> turnedBothWays(const ComplexVector& x,
                                                       const ComplexVector& y) {
  return {{x.real + y.imaginary, x.imaginary - y.real},
          {x.real - y.imaginary, x.imaginary + y.real}};
}

/// The forward transform of two, four or an odd number of values.
Complexes butterfly(const Complexes& x) {
  const size_t radix = x.size();
  if (radix == 2) return {x[0] + x[1], x[0] - x[1]};
  if (radix == 4) {
    const Complexes even = butterfly({x[0], x[2]});
    const Complexes odd = butterfly({x[1], x[3]});
    const auto [first, third] = turnedBothWays(even[1], odd[1]);
    return {even[0] + odd[0], first, even[0] - odd[0], third};
  }
  // Terms n and radix - n have one cosine and opposite sines, and so do results k and radix - k.
  Complexes results(radix, x[0]);
  std::vector<Complexes> pairs;
  for (size_t n = 1; 2 * n < radix; ++n) {
    pairs.push_back(butterfly({x[n], x[radix - n]}));
    results[0] = results[0] + pairs.back()[0];
  }
  const auto plus = [](const ComplexVector& sum, const ComplexVector& term, double factor) {
    return ComplexVector{fma(term.real, factor, sum.real),
                         fma(term.imaginary, factor, sum.imaginary)};
  };
  for (size_t k = 1; 2 * k < radix; ++k) {
    ComplexVector even = x[0];
    ComplexVector odd;
    for (size_t n = 1; 2 * n < radix; ++n) {
      const double angle = 2 * std::numbers::pi * static_cast<double>(n * k % radix) / radix;
      const ComplexVector& difference = pairs[n - 1][1];
      const double sine = std::sin(angle);
      even = plus(even, pairs[n - 1][0], std::cos(angle));
      odd = n > 1 ? plus(odd, difference, sine)
                  : ComplexVector{difference.real * sine, difference.imaginary * sine};
    }
    std::tie(results[k], results[radix - k]) = turnedBothWays(even, odd);
  }
  return results;
}

/// Their product falls short of a length that has a larger prime factor.
std::vector<int> radicesOf(int64_t length) {
  std::vector<int> radices;
  const auto take = [&](int radix) {
    for (; length > 1 && length % radix == 0; length /= radix) radices.push_back(radix);
  };
  take(4);
  for (int radix = 2; radix <= Fourier::kLargestPrime; ++radix) take(radix);
  return radices;
}

MaskedIndex partOf(const MaskedIndex& line, Expr position, Expr part) {
  return {{line.at[0], position, line.at[1], part}, line.mask, line.lanes};
}

/// Twice the lanes, with the two parts of each number side by side.
MaskedIndex pairsOf(const MaskedIndex& line, Expr position) {
  const Expr lane = kernel::lane(2 * line.lanes);
  const auto spread = [&](Expr expr) {
    return line.lanes == 1 ? expr : substitute(expr, kernel::lane(line.lanes), floorDiv(lane, 2));
  };
  return partOf({{spread(line.at[0]), spread(line.at[1])}, spread(line.mask), 2 * line.lanes},
                position, mod(lane, 2));
}

class Stockham {
 public:
  Stockham(Lowering& lowering, const StockhamTask& task)
      : lowering_(lowering),
        task_(task),
        anchor_(lowering.group.anchor),
        length_(anchor_->shape()[1]) {}

  void build() const {
    task_.forEach(length_, [&](Expr line, Expr position) {
      const auto read = [&](Value operand) {
        return readComplex(lowering_, operand, task_.locate(line), position, task_.readsPairs);
      };
      ComplexVector x = read(anchor_->operands[Fourier::kSignal]);
      if (anchor_->operands.size() > Fourier::kFactors) {
        x = x * read(anchor_->operands[Fourier::kFactors]);
      }
      store(0, line, position, oriented(x));
    });
    const Expr passes = length_.isConstant() ? passesOfFixedLength() : passesOfPowerOfTwo();
    task_.forEach(length_, [&](Expr line, Expr position) {
      writeComplex(lowering_, task_.locate(line), position,
                   oriented(load(mod(passes, 2), line, position)), task_.writesPairs);
    });
  }

 private:
  /// The inverse transform is the forward one with the parts exchanged, before and after.
  ComplexVector oriented(const ComplexVector& x) const {
    return anchor_->asComposite<Fourier>()->inverse ? ComplexVector{x.imaginary, x.real} : x;
  }

  ComplexVector load(Expr half, Expr line, Expr position) const {
    return {lowering_.b.load(task_.addressOf(half, 0, line, position), task_.lanes),
            lowering_.b.load(task_.addressOf(half, 1, line, position), task_.lanes)};
  }

  void store(Expr half, Expr line, Expr position, const ComplexVector& x) const {
    lowering_.b.store(task_.addressOf(half, 0, line, position), x.real);
    lowering_.b.store(task_.addressOf(half, 1, line, position), x.imaginary);
  }

  ComplexVector root(Expr index) const {
    const Value roots = anchor_->operands[Fourier::kRoots];
    return {lowering_.reader.read(roots, {{index, 0}, always(), task_.lanes}),
            lowering_.reader.read(roots, {{index, 1}, always(), task_.lanes})};
  }

  /// Joins each `radix` transforms of length `span` into one, of which there are then `joined`.
  void pass(Expr number, int radix, Expr span, Expr joined) const {
    const Expr butterflies = span * joined;
    task_.forEach(butterflies, [&](Expr line, Expr index) {
      const Expr k = joined == 1 ? index : mod(index, span);
      Complexes terms;
      for (int n = 0; n < radix; ++n) {
        terms.push_back(load(mod(number, 2), line, index + n * butterflies));
        if (n > 0 && span != 1) terms.back() = terms.back() * root(n * k * joined);
      }
      const Expr first = joined == 1 ? k : floorDiv(index, span) * span * radix + k;
      for (int n = 0; const ComplexVector& result : butterfly(terms)) {
        store(mod(number + 1, 2), line, first + span * n++, result);
      }
    });
  }

  // Each returns the number of passes.

  Expr passesOfFixedLength() const {
    int64_t span = 1;
    int number = 0;
    for (const int radix : radicesOf(length_.value())) {
      pass(number++, radix, span, length_.value() / span / radix);
      span *= radix;
    }
    return number;
  }

  Expr passesOfPowerOfTwo() const {
    kernel::Builder& b = lowering_.b;
    const Expr length = b.bind("length", length_, length_ + 1);
    Expr fours = 0;
    Expr endsWithTwo = 0;
    for (int64_t span = 1, number = 0; span < upperBound(length_); span *= 4, ++number) {
      const Expr fits = lessEqual(4 * span, length);
      b.when(fits, [&] { pass(number, 4, span, floorDiv(length, 4 * span)); });
      fours = fours + fits;
      endsWithTwo = endsWithTwo + equal(length, 2 * span);
    }
    const Expr done = b.bind("fours", fours, fours + 1);
    b.when(less(0, endsWithTwo), [&] { pass(done, 2, floorDiv(length, 2), 1); });
    return b.bind("passes", done + endsWithTwo, done + 2);
  }

  Lowering& lowering_;
  const StockhamTask& task_;
  Value anchor_;
  Expr length_;
};

}  // namespace

bool suitsStockham(const Group& group) {
  if (!group.anchor || !group.anchor->asComposite<Fourier>()) return false;
  const std::optional<int64_t> length = group.anchor->shape()[1].constant();
  int64_t product = 1;
  for (const int radix : radicesOf(length.value_or(1))) product *= radix;
  return product == length.value_or(1) && !isNarrowFloat(group.anchor->dtype());
}

ComplexVector readComplex(Lowering& lowering, Value operand, const MaskedIndex& line, Expr position,
                          bool asPairs) {
  if (!asPairs) {
    return {lowering.reader.read(operand, partOf(line, position, 0)),
            lowering.reader.read(operand, partOf(line, position, 1))};
  }
  const Vector pairs = lowering.reader.read(operand, pairsOf(line, position));
  const auto everyOther = [&](int first) {
    std::vector<Vector> lanes(line.lanes);
    for (int i = 0; i < line.lanes; ++i) lanes[i] = extract(pairs, 2 * i + first);
    return join(lanes);
  };
  return {everyOther(0), everyOther(1)};
}

void writeComplex(Lowering& lowering, const MaskedIndex& line, Expr position,
                  const ComplexVector& value, bool asPairs) {
  if (!asPairs) {
    lowering.writer.write(partOf(line, position, 0), value.real);
    return lowering.writer.write(partOf(line, position, 1), value.imaginary);
  }
  std::vector<Vector> lanes;
  for (int i = 0; i < line.lanes; ++i) {
    lanes.push_back(extract(value.real, i));
    lanes.push_back(extract(value.imaginary, i));
  }
  lowering.writer.write(pairsOf(line, position), join(lanes));
}

void transformLines(Lowering& lowering, const StockhamTask& task) {
  Stockham(lowering, task).build();
}

}  // namespace salicon
