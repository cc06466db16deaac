#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "ir/graph/builder.h"

// Recognising a formula in a simplified graph. The functions that take a value apart return null
// for null, so that a chain of them needs one test at its end.
namespace salicon {

/// The number that fills a value, if it is one constant repeated. As `fold` does, it pins a
/// replaceable one.
std::optional<double> uniformValue(Value value);
/// This pins it only if it is that number.
bool isUniformly(Value value, double number);
/// This takes a replaceable one to be unknown.
std::optional<double> fixedUniformValue(Value value);

/// What a value was cast from, by casts that lose nothing or, for `uncast`, by any between floats.
Value unwiden(Value value);
Value uncast(Value value);

/// An operand of a Map with this opcode, seen through casts between floats.
Value operandOf(Value value, Opcode opcode, int index = 0);

/// `value` as `of * factor` for a constant factor, which may be 1.
struct Multiple {
  Value of = nullptr;
  double factor = 1;
};
Multiple asMultiple(Value value);

/// A formula that was found, and how to say it more briefly.
struct Match {
  /// The values that the formula is a function of, constants aside.
  std::vector<Value> leaves;
  /// Builds the replacement, from what stands for the leaves.
  std::function<Value(Builder& b, const std::vector<Value>& leaves)> build;
};

using Matcher = std::function<std::optional<Match>(Value root, const Uses& uses)>;

/// False if a value inside the formula has a user outside it, or is rounded to a type that is
/// narrower than its leaves and its root.
bool canReplace(Value root, const Match& match, const Uses& uses);

/// Replaces each node by the first of its matches that may replace it.
Graph replaceMatches(const Graph& graph, const std::vector<Matcher>& matchers);

/// A composite of one operand, computed in the wider of that operand's type and the root's.
Match unaryMatch(CompositeKind kind, Value operand, Value root);

std::optional<Match> matchAttention(Value root, const Uses& uses);
std::optional<Match> matchGelu(Value root, const Uses& uses);
std::optional<Match> matchNormalization(Value root, const Uses& uses);
/// TensorFlow's `x * f + (beta - mean * f)`, where `f` is `gamma` over the standard deviation.
std::optional<Match> matchFoldedNormalization(Value root, const Uses& uses);
std::optional<Match> matchSoftmax(Value root, const Uses& uses);

}  // namespace salicon
