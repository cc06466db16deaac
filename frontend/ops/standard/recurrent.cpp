// RNN, GRU and LSTM. Each direction is one product over all of its inputs, and then a Loop.
#include <algorithm>
#include <cctype>

#include "frontend/node/conditions.h"
#include "frontend/node/indices.h"
#include "frontend/node/support.h"
#include "frontend/ops/standard/activation.h"
#include "frontend/ops/standard/operators.h"

namespace salicon::frontend {
namespace {

using Values = Builder::Values;
using Activation = std::function<Value(Value)>;

enum Operand : uint8_t {
  kInput,
  kWeights,
  kRecurrence,
  kBias,
  kLengths,
  kFirstState,
  kPeepholes = 7
};

/// Hands out the values of a list attribute in order, and defaults once they run out.
class Supply {
 public:
  Supply(const OnnxNode& node, const std::string& name) : values_(node.reals(name, Reals{})) {}

  double next(double fallback) { return used_ < values_.size() ? values_[used_++] : fallback; }

 private:
  Reals values_;
  size_t used_ = 0;
};

Activation activationNamed(Builder& b, const std::string& written, Supply& alphas, Supply& betas) {
  std::string name = written;
  for (char& letter : name)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  const auto tanh = [&b](Value x) { return b.map(Opcode::Tanh, {x}); };
  if (name == "tanh") return tanh;
  if (name == "sigmoid") return [&b](Value x) { return logistic(b, x); };
  if (name == "relu") return [&b](Value x) { return b.max(x, 0.0); };
  if (name == "softsign") return [&b](Value x) { return smoothSign(b, x); };
  if (name == "softplus") return [&b](Value x) { return smoothRamp(b, x); };

  const double alpha = alphas.next(name == "leakyrelu" ? 0.01 : name == "hardsigmoid" ? 0.2 : 1);
  if (name == "leakyrelu") return [&b, alpha](Value x) { return scaledBelowZero(b, x, alpha); };
  if (name == "thresholdedrelu") return [&b, alpha](Value x) { return zeroUpTo(b, x, alpha); };
  if (name == "elu") return [&b, alpha](Value x) { return exponentialBelowZero(b, x, x, alpha); };

  const double beta = betas.next(name == "hardsigmoid" ? 0.5 : name == "affine" ? 0 : 1);
  if (name == "hardsigmoid") return [=, &b](Value x) { return hardLogistic(b, x, alpha, beta); };
  if (name == "affine") return [=, &b](Value x) { return b.add(b.mul(x, alpha), beta); };
  if (name == "scaledtanh") return [=, &b](Value x) { return b.mul(tanh(b.mul(x, beta)), alpha); };
  refuse("'{}' is not an activation of recurrent layers", written);
}

/// One direction's parameters, as a cell uses them.
struct Cell {
  const OnnxNode& node;
  Builder& b;
  Expr size;
  std::span<const Activation> activations;
  /// [gates * size, size]
  Value recurrence;
  /// Null if absent. The bias has the input's gates and then the recurrence's.
  Value bias;
  Value peepholes;

  /// Some gates of a tensor that has them all along its last axis.
  Value gates(Value all, int first, int count = 1) const {
    return b.slice(all, all->rank() - 1, first * size, count * size);
  }

  /// The state's share in some gates.
  Value recur(Value hidden, int first, int count) const {
    return b.contract(hidden, {0, 2}, b.slice(recurrence, 0, first * size, count * size), {1, 2},
                      2);
  }

  Value activate(int which, Value x) const {
    return activations[which](node.has("clip") ? clamp(b, x, -node.real("clip"), node.real("clip"))
                                               : x);
  }
};

struct Kind {
  int gates;
  int states;
  std::vector<std::string> activations;
  /// The next states, of which the first is the output. `fed` is the input's share in the gates.
  Values (*step)(const Cell& cell, Value fed, const Values& states);
};

Values stepRNN(const Cell& cell, Value fed, const Values& states) {
  return {cell.activate(0, cell.b.add(cell.recur(states[0], 0, 1), fed))};
}

/// The gates are update, reset and candidate.
Values stepGRU(const Cell& cell, Value fed, const Values& states) {
  Builder& b = cell.b;
  const Value hidden = states[0];
  const bool resetsLast = cell.node.flag("linear_before_reset");
  const Value recurred = cell.recur(hidden, 0, resetsLast ? 3 : 2);
  const auto gate = [&](int index) {
    const Value own = cell.gates(recurred, index);
    return cell.activate(0, b.add(own, cell.gates(fed, index)));
  };
  const Value update = gate(0);
  const Value reset = gate(1);
  Value memory = resetsLast ? cell.gates(recurred, 2) : cell.recur(b.mul(reset, hidden), 2, 1);
  if (resetsLast && cell.bias) memory = b.add(memory, cell.gates(cell.bias, 5));
  if (resetsLast) memory = b.mul(reset, memory);
  const Value candidate = cell.activate(1, b.add(memory, cell.gates(fed, 2)));
  const Value fresh = b.mul(b.sub(1.0, update), candidate);
  return {b.add(fresh, b.mul(update, hidden))};
}

/// The gates are input, output, forget and candidate.
Values stepLSTM(const Cell& cell, Value fed, const Values& states) {
  Builder& b = cell.b;
  const Value sums = b.add(cell.recur(states[0], 0, 4), fed);
  const auto gate = [&](int index, Value seen) {
    Value sum = cell.gates(sums, index);
    if (cell.peepholes) sum = b.add(sum, b.mul(seen, cell.gates(cell.peepholes, index)));
    return cell.activate(0, sum);
  };
  const Value input = gate(0, states[1]);
  const Value forget = cell.node.flag("input_forget") ? b.sub(1.0, input) : gate(2, states[1]);
  const Value added = b.mul(input, cell.activate(1, cell.gates(sums, 3)));
  const Value memory = b.add(b.mul(forget, states[1]), added);
  const Value output = gate(1, memory);
  return {b.mul(output, cell.activations[2](memory)), memory};
}

/// A layer's operands, checked, widened, and with time and directions before the batch.
class Layer {
 public:
  Layer(const OnnxNode& node, Builder& b, const Kind& kind)
      : node_(node),
        b_(b),
        kind_(kind),
        direction_(node.choice("direction", {"forward", "reverse", "bidirectional"})),
        directions_(direction_ == "bidirectional" ? 2 : 1),
        input_(swapLayout(withRank(kInput, 3))),
        size_(withRank(kRecurrence, 3)->shape()[2]) {
    if (node.has("hidden_size") && size_ != node.integer("hidden_size")) {
      refuse("attribute 'hidden_size' does not match {}", toString(node.input(kRecurrence)->type));
    }
    Supply alphas(node, "activation_alpha");
    Supply betas(node, "activation_beta");
    const std::vector<std::string> names =
        node.has("activations") ? node.texts("activations") : kind.activations;
    const size_t needed = directions_ * kind.activations.size();
    if (node.has("activations") && names.size() < needed) {
      requireLength("attribute 'activations'", names.size(), needed);
    }
    for (size_t i = 0; i < needed; ++i) {
      activations_.push_back(activationNamed(b, names[i % names.size()], alphas, betas));
    }
  }

  /// The outputs of all steps, and then the last of each state.
  Values results() const {
    std::vector<Values> parts(1 + kind_.states);
    for (int direction = 0; direction < directions_; ++direction) {
      const Values own = run(direction);
      parts[0].push_back(b_.reshape(own[0], {steps(), 1, batch(), size_}));
      for (int i = 1; i <= kind_.states; ++i) parts[i].push_back(alignAt(b_, own[i], 1, 3));
    }
    Values results{b_.concat(parts[0], 1)};
    if (node_.flag("layout")) results[0] = b_.permute(results[0], {2, 0, 1, 3});
    for (int i = 1; i <= kind_.states; ++i) results.push_back(swapLayout(b_.concat(parts[i], 0)));
    for (Value& result : results) result = b_.cast(result, node_.input(kInput)->dtype());
    return results;
  }

 private:
  Expr steps() const { return input_->shape()[0]; }
  Expr batch() const { return input_->shape()[1]; }

  Value withRank(int index, size_t rank) const {
    requireLength(fmt::format("the shape of input {}", index), node_.input(index)->rank(), rank);
    return widen(b_, node_.input(index));
  }

  Value swapLayout(Value value) const {
    return node_.flag("layout") ? b_.permute(value, {1, 0, 2}) : value;
  }

  /// One direction's part of an operand, which has this shape. Null for an absent option.
  Value partOf(int index, int direction, Shape shape) const {
    if (index > kRecurrence && !node_.hasInput(index)) return nullptr;
    shape.insert(shape.begin(), directions_);
    Value whole = withRank(index, shape.size());
    if (index >= kFirstState && index < kPeepholes) whole = swapLayout(whole);
    const std::string what =
        fmt::format("the extents that the layer needs and that input {} has", index);
    return rowOf(b_, b_.conform(whole, shape, what), 0, direction);
  }

  /// The input's share in the gates at every step, with all of the bias that can be added early.
  Value feed(const Cell& cell, int direction) const {
    const int gates = kind_.gates;
    const Value weights = partOf(kWeights, direction, {gates * size_, input_->shape()[2]});
    const Value product = b_.contract(input_, {0, 1, 3}, weights, {2, 3}, 3);
    if (!cell.bias) return product;
    const bool isGRU = gates == 3;
    const int early = isGRU && node_.flag("linear_before_reset") ? gates - 1 : gates;
    const Value recurrent =
        b_.pad(cell.gates(cell.bias, gates, early), {0}, {(gates - early) * size_});
    return b_.add(product, b_.add(cell.gates(cell.bias, 0, gates), recurrent));
  }

  /// Outside its own length, a sequence keeps its state and its output is 0. So a backward pass
  /// starts at each sequence's own end.
  Values run(int direction) const {
    const size_t count = kind_.activations.size();
    const bool isLSTM = kind_.states == 2;
    const Cell cell{node_,
                    b_,
                    size_,
                    std::span(activations_).subspan(direction * count, count),
                    partOf(kRecurrence, direction, {kind_.gates * size_, size_}),
                    partOf(kBias, direction, {2 * kind_.gates * size_}),
                    isLSTM ? partOf(kPeepholes, direction, {3 * size_}) : nullptr};
    const Value fed = feed(cell, direction);
    Values initial;
    for (int i = 0; i < kind_.states; ++i) {
      const Value given = partOf(kFirstState + i, direction, {batch(), size_});
      initial.push_back(given ? given : b_.broadcast(b_.scalar(fed->dtype(), 0), {batch(), size_}));
    }
    const Value lengths = node_.hasInput(kLengths)
                              ? checkedIndices(b_, b_.reshape(node_.input(kLengths), {batch(), 1}),
                                               steps() + 1, "a sequence's length is out of range")
                              : nullptr;

    const bool backwards = direction == 1 || direction_ == "reverse";
    const auto step = [&](Expr iteration, const Values& states) -> Builder::LoopValues {
      const Expr time = backwards ? steps() - 1 - iteration : iteration;
      Values next = kind_.step(cell, rowOf(b_, fed, 0, time), states);
      if (!lengths) return {next, {next[0]}};
      const Value isInside = b_.less(b_.dimension(time), lengths);
      for (size_t i = 0; i < next.size(); ++i) next[i] = b_.select(isInside, next[i], states[i]);
      return {next, {onlyWhere(b_, isInside, next[0])}};
    };
    auto [results, stacked] = b_.loop(steps(), initial, step);
    results.insert(results.begin(), backwards ? reverse(b_, stacked[0], 0) : stacked[0]);
    return results;
  }

  const OnnxNode& node_;
  Builder& b_;
  const Kind& kind_;
  std::string direction_;
  int directions_;
  /// [steps, batch, features]
  Value input_;
  Expr size_;
  std::vector<Activation> activations_;
};

Operator recurrent(std::string_view name, const Kind& kind) {
  return {name,
          [kind](const OnnxNode& node, Builder& b) { return Layer(node, b, kind).results(); }};
}

}  // namespace

Operators recurrentOperators() {
  return {
      recurrent("GRU", {3, 1, {"Sigmoid", "Tanh"}, stepGRU}),
      recurrent("LSTM", {4, 2, {"Sigmoid", "Tanh", "Tanh"}, stepLSTM}),
      recurrent("RNN", {1, 1, {"Tanh"}, stepRNN}),
  };
}

}  // namespace salicon::frontend
