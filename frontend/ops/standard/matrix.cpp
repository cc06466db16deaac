#include <algorithm>
#include <cctype>

#include "frontend/node/conditions.h"
#include "frontend/node/indices.h"
#include "frontend/node/support.h"
#include "frontend/ops/standard/operators.h"

namespace salicon::frontend {
namespace {

Value importMatMul(const OnnxNode& node, Builder& b) {
  return b.matmul(node.input(0, 1), node.input(1, 1));
}

Value importGemm(const OnnxNode& node, Builder& b) {
  const auto matrix = [&](int index, const std::string& transposed) {
    const Value value = node.input(index);
    const int rank = value->rank();
    if (index == 0 && node.opset() >= 29 ? rank == 0 : rank != 2) {
      refuse("input {} is {}, not a matrix", index, toString(value->type));
    }
    return node.flag(transposed) && rank > 1 ? moveAxis(b, value, rank - 1, rank - 2) : value;
  };
  const DType dtype = node.input(0)->dtype();
  const Value addend = node.optionalInput(2);
  const double beta = node.real("beta", 1);
  const bool scalesIntegers = !isFloat(dtype) && (node.real("alpha", 1) != 1 || beta != 1);
  const auto scaled = [&](Value value, const std::string& factor) {
    if (scalesIntegers) value = b.cast(value, DType::F64);
    return node.real(factor, 1) == 1 ? value : b.mul(value, node.real(factor));
  };
  Value sum = scaled(b.matmul(matrix(0, "transA"), matrix(1, "transB")), "alpha");
  if (addend && beta != 0) {
    sum = b.add(sum, b.broadcast(scaled(addend, "beta"), sum->shape()));
  }
  return b.cast(sum, dtype);
}

/// A few rows each take their own groups' weights. More rows than groups would copy the weights
/// many times over, so they are multiplied by every group's, and take their own results.
Value importGroupedMatMul(const OnnxNode& node, Builder& b) {
  const Value rows = node.input(0);
  Value weights = node.input(1);
  requireLength("the shape of the input", rows->rank(), 2);
  requireLength("the shape of the weights", weights->rank(), 3);
  requireLength("the shape of the indices", node.input(2)->rank(), 2);
  if (node.flag("transB")) weights = b.permute(weights, {0, 2, 1});
  const Expr groups = weights->shape()[0];
  const Shape shape{rows->shape()[0], node.input(2)->shape()[1], weights->shape()[2]};
  const Value chosen =
      checkedIndices(b, b.conform(node.input(2), {shape[0], shape[1]}, "the numbers of rows"),
                     groups, "a group's index is out of range");
  const Value result = elementCount(chosen->shape()).bounds().max <= groups.bounds().max
                           ? b.contract(rows, {0, 3}, b.gather(weights, chosen, 0), {0, 1, 3, 2}, 3)
                           : takeAlong(b, b.contract(rows, {0, 3}, weights, {1, 3, 2}, 3),
                                       b.broadcast(withAxis(b, chosen, 2), shape), 1);
  if (!node.hasInput(3)) return result;
  requireLength("the shape of the bias", node.input(3)->rank(), 2);
  const Value bias =
      b.conform(node.input(3), {groups, shape[2]}, "the extents of weights and bias");
  return b.add(result, b.gather(bias, chosen, 0));
}

/// Gaussian elimination with partial pivoting. A pivot's row is not moved, but marked as used; each
/// unused row above it would have been one exchange of neighbours, and so changes the sign.
Value importDet(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0, 2);
  const Shape batch(x->shape().begin(), x->shape().end() - 2);
  const Expr count = elementCount(batch);
  const Expr size = x->shape().back();
  const Value matrices = b.conform(mergeLeadingAxes(b, widen(b, x), batch.size()),
                                   {count, size, size}, "the extents of a square matrix");
  const auto eliminate = [&](Expr index, const Builder::Values& carried) -> Builder::LoopValues {
    const auto [rest, isUnused, product] = std::tuple(carried[0], carried[1], carried[2]);
    const Value column = b.slice(rest, 2, index, 1);
    const Value sizes = onlyWhere(b, isUnused, b.map(Opcode::Abs, {column}), -1);
    const Value chosen = positionOfExtreme(b, Opcode::Max, sizes, 1, false);
    const Value row = takeAlong(b, rest, b.broadcast(chosen, {count, 1, size}), 1);
    const Value pivot = b.slice(row, 2, index, 1);
    const Value rows = positionsAlong(b, rest, 1);
    const Value isChosen = isEqual(b, rows, chosen);
    const Value stays = bothOf(b, isUnused, isFalse(b, isChosen));
    const Value flips =
        onlyWhere(b, bothOf(b, isUnused, b.less(rows, chosen)), b.scalar(rest->dtype(), -1), 1);
    const Value sign = b.reduce(Opcode::Mul, flips, {1}, true);
    const Value isNeeded = bothOf(b, stays, b.cast(pivot, DType::Bool));
    const Value factors = onlyWhere(b, isNeeded, b.div(column, pivot));
    return {{b.sub(rest, b.mul(factors, row)), stays, b.mul(product, b.mul(sign, pivot))}};
  };
  const Builder::Values initial{matrices, b.broadcast(b.scalar(DType::Bool, 1), {count, size, 1}),
                                b.broadcast(b.scalar(matrices->dtype(), 1), {count, 1, 1})};
  return b.cast(b.reshape(b.loop(size, initial, eliminate).carried[2], batch), x->dtype());
}

/// An Einsum's operand, with a letter for each axis. The axes of an ellipsis get the characters
/// just below 'A', aligned to the right, so that they sort first.
struct Term {
  Value value;
  std::string letters;
};

bool has(const std::string& letters, char letter) { return letters.find(letter) != letters.npos; }

std::string expandEllipsis(std::string letters, int count) {
  const size_t position = letters.find("...");
  if (position != letters.npos) letters.erase(position, 3);
  if (!std::ranges::all_of(letters, [](unsigned char c) { return std::isalpha(c) != 0; })) {
    refuse("'{}' in the equation is not a list of letters", letters);
  }
  for (int i = 1; position != letters.npos && i <= count; ++i) {
    letters.insert(position, 1, static_cast<char>('A' - i));
  }
  return letters;
}

Axes labelsOf(const std::string& letters, const std::string& all) {
  Axes labels;
  for (char letter : letters) labels.push_back(static_cast<int>(all.find(letter)));
  return labels;
}

/// Keeps only the diagonal of two axes that share a letter, and sums the axes not in `needed`.
Term narrow(Builder& b, Term term, const std::string& needed) {
  for (int axis = term.value->rank() - 1; axis >= 0; --axis) {
    const auto first = static_cast<int>(term.letters.find(term.letters[axis]));
    if (first == axis && has(needed, term.letters[axis])) continue;
    Value value = term.value;
    if (first != axis) {
      const Value onDiagonal =
          b.map(Opcode::Equal, {positionsAlong(b, value, first), positionsAlong(b, value, axis)});
      value = b.select(onDiagonal, value, b.scalar(value->dtype(), 0));
    }
    term.value = b.reduce(Opcode::Add, value, {axis});
    term.letters.erase(axis, 1);
  }
  return term;
}

/// Broadcasts the axes of extent 1 whose letter is longer in `other`.
Value stretch(Builder& b, const Term& term, const Term& other) {
  Shape shape = term.value->shape();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const size_t match = other.letters.find(term.letters[axis]);
    if (shape[axis] == 1 && match != std::string::npos) shape[axis] = other.value->shape()[match];
  }
  return b.broadcast(term.value, shape);
}

/// The result's axes are in the order of `needed`.
Term multiply(Builder& b, Term lhs, Term rhs, const std::string& needed) {
  lhs = narrow(b, lhs, needed + rhs.letters);
  rhs = narrow(b, rhs, needed + lhs.letters);
  std::string kept;
  for (char letter : needed) {
    if (!has(kept, letter) && has(lhs.letters + rhs.letters, letter)) kept += letter;
  }
  std::string all = kept;
  for (char letter : lhs.letters) {
    if (!has(all, letter)) all += letter;
  }
  return {b.contract(stretch(b, lhs, rhs), labelsOf(lhs.letters, all), stretch(b, rhs, lhs),
                     labelsOf(rhs.letters, all), static_cast<int>(kept.size())),
          kept};
}

std::vector<Term> parseTerms(const std::string& text, const std::vector<Value>& inputs) {
  requireLength("the equation's list of terms", std::ranges::count(text, ',') + 1, inputs.size());
  std::vector<Term> terms;
  size_t start = 0;
  for (Value input : inputs) {
    const std::string written = text.substr(start, text.find(',', start) - start);
    start += written.size() + 1;
    const int unnamed = input->rank() + 3 - static_cast<int>(written.size());
    terms.push_back({input, expandEllipsis(written, unnamed)});
    if (std::ssize(terms.back().letters) != input->rank()) {
      refuse("'{}' in the equation does not suit {}", written, toString(input->type));
    }
  }
  return terms;
}

Value importEinsum(const OnnxNode& node, Builder& b) {
  std::string equation = node.text("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::vector<Term> terms = parseTerms(equation.substr(0, arrow), node.inputs());

  std::string used;
  for (const Term& term : terms) used += term.letters;
  const int ellipsis = used.empty() ? 0 : std::max('A' - std::ranges::min(used), 0);
  std::string result =
      expandEllipsis(arrow == equation.npos ? "..." : equation.substr(arrow + 2), ellipsis);
  for (char letter = 'A'; arrow == equation.npos && letter <= 'z'; ++letter) {
    if (std::ranges::count(used, letter) == 1) result += letter;
  }
  for (char letter : result) {
    if (!has(used, letter) || std::ranges::count(result, letter) > 1) {
      refuse("the equation's result repeats '{}', or no operand has it", letter);
    }
  }

  Term product = terms[0];
  for (size_t next = 1; next < terms.size(); ++next) {
    std::string needed = result;
    for (size_t later = next + 1; later < terms.size(); ++later) needed += terms[later].letters;
    product = multiply(b, product, terms[next], needed);
  }
  product = narrow(b, product, result);
  return b.permute(product.value, labelsOf(result, product.letters));
}

}  // namespace

Operators matrixOperators() {
  return {
      {"Det", importDet},       {"Einsum", importEinsum},
      {"Gemm", importGemm},     {"GroupedMatMul", importGroupedMatMul},
      {"MatMul", importMatMul},
  };
}

}  // namespace salicon::frontend
