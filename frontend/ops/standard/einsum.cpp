#include <algorithm>
#include <bit>
#include <cctype>
#include <cmath>
#include <map>

#include "frontend/node/indices.h"
#include "frontend/node/support.h"
#include "frontend/ops/standard/operators.h"
#include "ir/graph/weights.h"

namespace salicon::frontend {
namespace {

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

/// The result's axes are in the order of `needed` if it is the last product, and otherwise in a
/// matmul's.
Term multiply(Builder& b, Term lhs, Term rhs, const std::string& needed, bool isLast) {
  lhs = narrow(b, lhs, needed + rhs.letters);
  rhs = narrow(b, rhs, needed + lhs.letters);
  std::string kept;
  for (char letter : needed) {
    if (!has(kept, letter) && has(lhs.letters + rhs.letters, letter)) kept += letter;
  }
  // Kernels pack weights on the right, and write along the right operand's axes.
  if (isFromWeights(lhs.value) != isFromWeights(rhs.value)
          ? isFromWeights(lhs.value) && !isLast
          : !kept.empty() && !has(rhs.letters, kept.back())) {
    std::swap(lhs, rhs);
  }
  if (!isLast) {
    std::ranges::stable_sort(kept, {}, [&](char letter) {
      return !has(lhs.letters, letter) ? 2 : has(rhs.letters, letter) ? 0 : 1;
    });
  }
  std::string all = kept;
  for (char letter : lhs.letters) {
    if (!has(all, letter)) all += letter;
  }
  return {b.contract(stretch(b, lhs, rhs), labelsOf(lhs.letters, all), stretch(b, rhs, lhs),
                     labelsOf(rhs.letters, all), static_cast<int>(kept.size())),
          kept};
}

/// The cheapest order in which to multiply the terms, two at a time, found over all their subsets.
class ContractionOrder {
 public:
  /// More terms than this are taken in batches, as they come.
  static constexpr size_t kMostTerms = 8;

  ContractionOrder(std::vector<Term> terms, std::string result)
      : terms_(std::move(terms)), result_(std::move(result)), best_(all() + 1) {
    for (const auto& [value, letters] : terms_) {
      for (size_t axis = 0; axis < letters.size(); ++axis) {
        double& extent = extents_.try_emplace(letters[axis], 1).first->second;
        extent = std::max(extent, static_cast<double>(value->shape()[axis].bounds().max));
      }
    }
    for (Subset subset = 1; subset <= all(); ++subset) {
      if (!std::has_single_bit(subset)) best_[subset] = bestSplitOf(subset);
    }
  }

  Term multiplyAll(Builder& b) const { return productOf(b, all()); }

 private:
  /// A bit for each term.
  using Subset = unsigned;
  struct Split {
    double cost = 0;
    Subset left = 0;
  };

  Subset all() const { return (1U << terms_.size()) - 1; }

  std::string lettersOf(Subset subset) const {
    std::string letters;
    for (size_t i = 0; i < terms_.size(); ++i) {
      if ((subset >> i & 1) != 0) letters += terms_[i].letters;
    }
    return letters;
  }
  std::string neededAfter(Subset subset) const { return result_ + lettersOf(all() - subset); }

  /// The letters of a subset's product.
  std::string keptBy(Subset subset) const {
    std::string letters = lettersOf(subset);
    std::erase_if(letters, [needed = neededAfter(subset)](char it) { return !has(needed, it); });
    return letters;
  }

  double sizeOf(const std::string& letters) const {
    double size = 1;
    for (const auto& [letter, extent] : extents_) size *= has(letters, letter) ? extent : 1;
    return size;
  }

  /// Of equals it takes the one that multiplies from left to right.
  Split bestSplitOf(Subset subset) const {
    // To store an element and load it again takes as long as this many multiply-adds.
    constexpr double kElementCost = 16;
    const double storing = kElementCost * sizeOf(keptBy(subset));
    const Subset others = subset - std::bit_floor(subset);
    Split best{HUGE_VAL, others};
    for (Subset left = others; left != 0; left = (left - 1) & others) {
      const Subset right = subset - left;
      const double cost =
          best_[left].cost + best_[right].cost + sizeOf(keptBy(left) + keptBy(right)) + storing;
      if (cost < best.cost) best = {cost, left};
    }
    return best;
  }

  Term productOf(Builder& b, Subset subset) const {
    if (std::has_single_bit(subset)) return terms_[std::countr_zero(subset)];
    const Term lhs = productOf(b, best_[subset].left);
    const Term rhs = productOf(b, subset - best_[subset].left);
    return multiply(b, lhs, rhs, neededAfter(subset), subset == all());
  }

  std::vector<Term> terms_;
  std::string result_;
  std::map<char, double> extents_;
  std::vector<Split> best_;
};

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
  for (size_t next = 1; next < terms.size();) {
    std::vector<Term> batch{product};
    while (next < terms.size() && batch.size() < ContractionOrder::kMostTerms) {
      batch.push_back(terms[next++]);
    }
    std::string needed = result;
    for (size_t later = next; later < terms.size(); ++later) needed += terms[later].letters;
    product = ContractionOrder(std::move(batch), std::move(needed)).multiplyAll(b);
  }
  product = narrow(b, product, result);
  return b.permute(product.value, labelsOf(result, product.letters));
}

}  // namespace

Operators einsumOperators() { return {{"Einsum", importEinsum}}; }

}  // namespace salicon::frontend
