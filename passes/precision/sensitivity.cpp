#include "passes/precision/sensitivity.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <string_view>

#include "ir/graph/weights.h"
#include "passes/patterns/pattern.h"

namespace salicon {
namespace {

using Values = std::vector<Value>;
using ValueSet = std::set<Value>;
using Predicate = std::function<bool(Value)>;

/// How an operation magnifies an error in an operand.
enum class Hazard : uint8_t {
  Jump,       ///< Its result is a step function of the operand.
  Ranking,    ///< It picks the largest or the smallest elements.
  Angle,      ///< The absolute error counts, however large the operand.
  Logarithm,  ///< The relative error counts, however small the operand.
  Pole,       ///< Its slope is infinite at 0.
};

// Other operators compare only to join the pieces of a continuous function, as LeakyRelu does, or
// to choose a side of a kink for its gradient. Either side is then as good as the other.
constexpr auto kJumpingOperators = std::to_array<std::string_view>(
    {"Bernoulli", "Binarizer", "LabelEncoder", "LinearClassifier", "Multinomial",
     "NonMaxSuppression", "NonZero", "Shrink", "Sign", "SVMClassifier", "ThresholdedRelu",
     "TreeEnsemble", "TreeEnsembleClassifier", "TreeEnsembleRegressor", "Unique"});
constexpr auto kRankingOperators =
    std::to_array<std::string_view>({"ArgMax", "ArgMin", "Hardmax", "TopK"});

bool isSameOperator(Value lhs, Value rhs) { return lhs->origin() == rhs->origin(); }

/// Whether a comparison leaves the ONNX node that made it, as a Bool or as an integer.
bool escapes(Value comparison, const Uses& uses) {
  ValueSet seen;
  for (Values pending{comparison}; !pending.empty();) {
    const Value value = pending.back();
    pending.pop_back();
    if (uses.isOutput(value)) return true;
    for (Value user : uses.users(value)) {
      if (!isSameOperator(user, comparison)) return true;
      if (!isFloat(user->dtype()) && seen.insert(user).second) pending.push_back(user);
    }
  }
  return false;
}

std::optional<Hazard> hazardOfComparison(Value node, const Uses& uses) {
  const auto isInfinite = [](Value side) {
    return isUniformly(side, HUGE_VAL) || isUniformly(side, -HUGE_VAL);
  };
  if (node->operands[0] == node->operands[1] || std::ranges::any_of(node->operands, isInfinite)) {
    return std::nullopt;
  }
  if (std::ranges::count(kRankingOperators, node->origin().op) != 0) return Hazard::Ranking;
  const bool jumps = std::ranges::count(kJumpingOperators, node->origin().op) != 0;
  if (!jumps && !escapes(node, uses)) return std::nullopt;
  return node->origin().op == "MaxPool" ? Hazard::Ranking : Hazard::Jump;
}

std::optional<Hazard> hazardOf(Value node, size_t operand, const Uses& uses) {
  if (node->asComposite<Sort>()) return Hazard::Ranking;
  if (node->asComposite<SearchSorted>() || node->asComposite<NonMaxSuppression>() ||
      node->asComposite<TreeLookup>()) {
    return Hazard::Jump;
  }
  if (node->asComposite<RoiAlign>() && operand == 1) return Hazard::Jump;
  if (node->asComposite<Determinant>()) return Hazard::Pole;
  if (!node->as<Map>()) return std::nullopt;
  switch (node->as<Map>()->opcode) {
    case Opcode::Equal:
    case Opcode::Less:
    case Opcode::LessEqual:
      return hazardOfComparison(node, uses);
    case Opcode::Cast:
      return isFloat(node->dtype()) ? std::nullopt : std::optional(Hazard::Jump);
    case Opcode::Bitcast:
    case Opcode::Floor:
    case Opcode::Ceil:
    case Opcode::Round:
    case Opcode::Rem:
      return Hazard::Jump;
    case Opcode::Sin:
    case Opcode::Cos:
      return Hazard::Angle;
    case Opcode::Log:
      return Hazard::Logarithm;
    case Opcode::Sqrt:
      return Hazard::Pole;
    case Opcode::Div:
      return operand == 1 ? std::optional(Hazard::Pole) : std::nullopt;
    case Opcode::Pow: {
      // A fractional power of noise below 0 is NaN.
      const double exponent = fixedUniformValue(node->operands[1]).value_or(0);
      const bool isPolynomial = exponent >= 1 && exponent == std::floor(exponent);
      return operand == 0 && !isPolynomial ? std::optional(Hazard::Pole) : std::nullopt;
    }
    default:
      return std::nullopt;
  }
}

bool isContraction(Value node) {
  return node->as<Contract>() || node->asComposite<Convolution>() || node->asComposite<Fourier>();
}

/// What lies before such a node has a scale of its own, which tells nothing of the result's.
bool rescales(Value node) {
  return node->isMap(Opcode::Exp) || node->isMap(Opcode::Tanh) || node->isMap(Opcode::Erf) ||
         (node->as<Composite>() && !isContraction(node));
}

bool isFunctionOf(Value value, Value argument, int depth) {
  return depth > 0 && value->as<Map>() && std::ranges::any_of(value->operands, [&](Value operand) {
           return operand == argument || isFunctionOf(operand, argument, depth - 1);
         });
}

/// A ReLU, a function in two pieces such as LeakyRelu, or a gate such as `x * sigmoid(x)`.
bool isActivation(Value node) {
  constexpr int kLongestGate = 8;
  const Values& in = node->operands;
  if (node->isMap(Opcode::Max)) return isUniformly(in[0], 0) || isUniformly(in[1], 0);
  if (node->isMap(Opcode::Select)) return isSameOperator(node, in[0]);
  return node->isMap(Opcode::Mul) &&
         (isFunctionOf(in[0], in[1], kLongestGate) || isFunctionOf(in[1], in[0], kLongestGate));
}

class Analysis {
 public:
  explicit Analysis(const Graph& graph) {
    Values roots;
    linkBodies(graph, roots);
    // A training step's backward pass and optimiser reach only its variables, and hold no hazard
    // that the forward pass lacks.
    for (const Output& output : graph.outputs()) {
      const Value state = output.replaces ? graph.inputs()[*output.replaces] : nullptr;
      if (state && isVariable(state)) continue;
      roots.push_back(output.value);
      if (state) links_.emplace(state, output.value);
    }
    findHazards(graph, traceBack(roots, [](Value) { return true; }));
  }

  /// The floats that the operands with this hazard depend on, up to and including those where
  /// `stops` holds.
  ValueSet sourcesOf(Hazard hazard, const Predicate& stops) {
    return floatsBefore(operands_[hazard], stops);
  }

  /// A clamp between the hazard and the nearest contraction only guards the operation. One before
  /// that contraction ends the layer before it.
  ValueSet formulaOf(Hazard hazard) {
    // A sum under a root or in a divisor is a norm, which is as accurate as its terms.
    const auto ends = [&](Value node) {
      return rescales(node) || (hazard == Hazard::Pole && node->as<Reduce>());
    };
    ValueSet formula =
        sourcesOf(hazard, [&](Value node) { return ends(node) || isContraction(node); });
    Values contractions;
    std::ranges::copy_if(formula, std::back_inserter(contractions), isContraction);
    formula.merge(
        floatsBefore(contractions, [&](Value node) { return ends(node) || isActivation(node); }));
    return formula;
  }

 private:
  /// Adds to `roots` what steers control flow.
  void linkBodies(const Graph& graph, Values& roots) {
    for (Value node : graph.nodes()) {
      if (node->as<BindDim>()) roots.push_back(node);
      if (const auto* result = node->as<Result>()) {
        for (const Graph* body : bodiesOf(node->operands[0]->op)) {
          const Output& output = body->outputs()[result->index];
          links_.emplace(node, output.replaces ? body->inputs()[*output.replaces] : output.value);
        }
      }
      for (const Graph* body : bodiesOf(node->op)) {
        linkBodies(*body, roots);
        for (int i = 0; i < std::ssize(node->operands); ++i) {
          const Value input = body->inputs()[i];
          links_.emplace(input, node->operands[i]);
          if (const Output* next = body->replacementOf(i)) links_.emplace(input, next->value);
          if (node->as<Loop>() && node->as<Loop>()->condition == i) roots.push_back(input);
        }
      }
    }
  }

  void findHazards(const Graph& graph, const ValueSet& observed) {
    const Uses uses(graph);
    for (Value node : graph.nodes()) {
      for (const Graph* body : bodiesOf(node->op)) findHazards(*body, observed);
      for (size_t i = 0; i < node->operands.size() && observed.contains(node); ++i) {
        const Value operand = node->operands[i];
        if (!isFloat(operand->dtype()) || operand->foldable) continue;
        if (const auto hazard = hazardOf(node, i, uses)) operands_[*hazard].push_back(operand);
      }
    }
  }

  ValueSet traceBack(Values pending, const Predicate& passes) const {
    ValueSet reached;
    while (!pending.empty()) {
      const Value node = pending.back();
      pending.pop_back();
      if (node->foldable || !reached.insert(node).second || !passes(node)) continue;
      for (auto [link, end] = links_.equal_range(node); link != end; ++link) {
        pending.push_back(link->second);
      }
      if (node->as<Result>()) continue;
      pending.insert(pending.end(), node->operands.begin(), node->operands.end());
    }
    return reached;
  }

  ValueSet floatsBefore(const Values& values, const Predicate& stops) const {
    ValueSet reached =
        traceBack(values, [&](Value node) { return isFloat(node->dtype()) && !stops(node); });
    std::erase_if(reached, [](Value node) { return !isFloat(node->dtype()); });
    return reached;
  }

  /// From a Result, a body's input or state to the values that it may hold.
  std::multimap<Value, Value> links_;
  std::map<Hazard, Values> operands_;
};

}  // namespace

std::set<Value> findNoiseSensitive(const Graph& graph) {
  Analysis analysis(graph);
  // No later operation can restore an exact value, so any distance is too near.
  ValueSet found = analysis.sourcesOf(Hazard::Jump, [](Value) { return false; });
  // A classifier's scores come from different weights, so they do not tie as equal windows do.
  found.merge(analysis.sourcesOf(Hazard::Ranking, [](Value node) {
    return node->as<Contract>() && isFromWeights(node->operands[1]);
  }));
  found.merge(analysis.formulaOf(Hazard::Logarithm));
  found.merge(analysis.formulaOf(Hazard::Pole));
  return found;
}

std::set<Value> findRoundingSensitive(const Graph& graph) {
  Analysis analysis(graph);
  ValueSet found;
  // A ranking changes only between scores that are equal within the precision that was asked for.
  for (const Hazard hazard : {Hazard::Jump, Hazard::Angle, Hazard::Logarithm, Hazard::Pole}) {
    found.merge(analysis.formulaOf(hazard));
  }
  return found;
}

}  // namespace salicon
