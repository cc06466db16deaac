// RNN, GRU and LSTM. Each direction is one product over all of its inputs, and then a Recurrence.
#include "frontend/ops/standard/recurrent.h"

#include <algorithm>
#include <cctype>

#include "frontend/node/indices.h"
#include "frontend/node/support.h"
#include "frontend/ops/standard/activation.h"
#include "frontend/ops/standard/operators.h"

namespace salicon::frontend {
namespace {

using Values = Builder::Values;
using Activation = std::function<Value(Builder&, Value)>;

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

Value hyperbolicTangent(Builder& b, Value x) { return b.map(Opcode::Tanh, {x}); }

Activation activationNamed(const std::string& written, Supply& alphas, Supply& betas) {
  std::string name = written;
  for (char& letter : name)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (name == "tanh") return hyperbolicTangent;
  if (name == "sigmoid") return logistic;
  if (name == "relu") return [](Builder& b, Value x) { return b.max(x, 0.0); };
  if (name == "softsign") return smoothSign;
  if (name == "softplus") return smoothRamp;

  const double alpha = alphas.next(name == "leakyrelu" ? 0.01 : name == "hardsigmoid" ? 0.2 : 1);
  if (name == "leakyrelu") return [=](Builder& b, Value x) { return scaledBelowZero(b, x, alpha); };
  if (name == "thresholdedrelu") return [=](Builder& b, Value x) { return zeroUpTo(b, x, alpha); };
  if (name == "elu") {
    return [=](Builder& b, Value x) { return exponentialBelowZero(b, x, x, alpha); };
  }

  const double beta = betas.next(name == "hardsigmoid" ? 0.5 : name == "affine" ? 0 : 1);
  if (name == "hardsigmoid") {
    return [=](Builder& b, Value x) { return hardLogistic(b, x, alpha, beta); };
  }
  if (name == "affine") return [=](Builder& b, Value x) { return b.add(b.mul(x, alpha), beta); };
  if (name == "scaledtanh") {
    return [=](Builder& b, Value x) { return scaledTanh(b, x, alpha, beta); };
  }
  refuse("'{}' is not an activation of recurrent layers", written);
}

/// The scalars that one unit has in one step. See CellInput.
struct Cell {
  const OnnxNode& node;
  Builder& b;
  std::span<const Activation> activations;
  /// For each gate: the state's share, the input's, and both together.
  Values products;
  Values fed;
  Values sums;
  Values states;
  /// An LSTM's peepholes, or the bias that a GRU's reset gate scales. They may be absent.
  Values parameters;

  Value activate(int which, Value x) const {
    return activations[which](
        b, node.has("clip") ? clamp(b, x, -node.real("clip"), node.real("clip")) : x);
  }
};

struct Kind {
  int gates;
  int states;
  std::vector<std::string> activations;
  /// The outputs of a Recurrence's cell.
  Values (*step)(const Cell& cell);
};

Values stepRNN(const Cell& cell) { return {cell.activate(0, cell.sums[0])}; }

/// The gates are update, reset and candidate.
Values stepGRU(const Cell& cell) {
  Builder& b = cell.b;
  const Value hidden = cell.states[0];
  const bool resetsLast = cell.node.flag("linear_before_reset");
  const Value update = cell.activate(0, b.add(cell.products[0], cell.fed[0]));
  const Value reset = cell.activate(0, b.add(cell.products[1], cell.fed[1]));
  Value memory = cell.products[2];
  if (!cell.parameters.empty()) memory = b.add(memory, cell.parameters[0]);
  if (resetsLast) memory = b.mul(reset, memory);
  const Value candidate = cell.activate(1, b.add(memory, cell.fed[2]));
  const Value fresh = b.mul(b.sub(1.0, update), candidate);
  const Value next = b.add(fresh, b.mul(update, hidden));
  return resetsLast ? Values{next} : Values{next, b.mul(reset, hidden)};
}

/// The gates are input, output, forget and candidate.
Values stepLSTM(const Cell& cell) {
  Builder& b = cell.b;
  const Value before = cell.states[1];
  const auto gate = [&](int index, Value seen) {
    const Value sum = cell.sums[index];
    return cell.activate(
        0, cell.parameters.empty() ? sum : b.add(sum, b.mul(seen, cell.parameters[index])));
  };
  const Value input = gate(0, before);
  const Value forget = cell.node.flag("input_forget") ? b.sub(1.0, input) : gate(2, before);
  const Value added = b.mul(input, cell.activate(1, cell.sums[3]));
  const Value memory = b.add(b.mul(forget, before), added);
  const Value output = gate(1, memory);
  return {b.mul(output, cell.activations[2](b, memory)), memory};
}

Kind kindOfLSTM() { return {4, 2, {"Sigmoid", "Tanh", "Tanh"}, stepLSTM}; }

/// Those of the first directions, in order.
std::vector<Activation> activationsOf(const OnnxNode& node, const Kind& kind, int directions) {
  Supply alphas(node, "activation_alpha");
  Supply betas(node, "activation_beta");
  const std::vector<std::string> names =
      node.has("activations") ? node.texts("activations") : kind.activations;
  const size_t needed = directions * kind.activations.size();
  if (node.has("activations") && names.size() < needed) {
    requireLength("attribute 'activations'", names.size(), needed);
  }
  std::vector<Activation> activations;
  activations.reserve(needed);
  for (size_t i = 0; i < needed; ++i) {
    activations.push_back(activationNamed(names[i % names.size()], alphas, betas));
  }
  return activations;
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
    activations_ = activationsOf(node, kind, directions_);
  }

  /// The outputs of all steps, and then the last of each state.
  Values results() const {
    Recurrence recurrence{.gates = kind_.gates,
                          .lateGates = isGRU() && !resetsLast() ? 1 : 0,
                          .states = kind_.states,
                          .operandType = input_->dtype()};
    Values operands;
    for (int direction = 0; direction < directions_; ++direction) {
      const size_t parameters = addOperands(operands, direction);
      recurrence.directions.push_back(
          {cellOf(direction, parameters), direction == 1 || direction_ == "reverse"});
    }
    if (node_.hasInput(kLengths)) {
      operands.push_back(checkedIndices(b_, b_.reshape(node_.input(kLengths), {batch(), 1}),
                                        steps() + 1, "a sequence's length is out of range"));
    }
    const Value rows = b_.composite(std::move(recurrence), std::move(operands));
    Values results{b_.slice(rows, 0, 0, steps())};
    if (node_.flag("layout")) results[0] = b_.permute(results[0], {2, 0, 1, 3});
    for (int i = 0; i < kind_.states; ++i) {
      results.push_back(swapLayout(rowOf(b_, rows, 0, steps() + i)));
    }
    for (Value& result : results) result = b_.cast(result, node_.input(kInput)->dtype());
    return results;
  }

 private:
  Expr steps() const { return input_->shape()[0]; }
  Expr batch() const { return input_->shape()[1]; }
  bool isGRU() const { return kind_.gates == 3; }
  bool resetsLast() const { return isGRU() && node_.flag("linear_before_reset"); }

  /// Some gates of a vector that has them all.
  Value gatesOf(Value all, int first, int count = 1) const {
    return b_.slice(all, 0, first * size_, count * size_);
  }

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
  Value feed(Value bias, int direction) const {
    const int gates = kind_.gates;
    const Value weights = partOf(kWeights, direction, {gates * size_, input_->shape()[2]});
    const Value product = b_.contract(input_, {0, 1, 3}, weights, {2, 3}, 3);
    if (!bias) return product;
    const int early = resetsLast() ? gates - 1 : gates;
    const Value recurrent = b_.pad(gatesOf(bias, gates, early), {0}, {(gates - early) * size_});
    return b_.add(product, b_.add(gatesOf(bias, 0, gates), recurrent));
  }

  /// Appends a Recurrence's operands for one direction, and returns how many are parameters.
  size_t addOperands(Values& operands, int direction) const {
    const Value weights = partOf(kRecurrence, direction, {kind_.gates * size_, size_});
    // The bias has the input's gates and then the recurrence's.
    const Value bias = partOf(kBias, direction, {2 * kind_.gates * size_});
    const Value peepholes =
        kind_.states == 2 ? partOf(kPeepholes, direction, {3 * size_}) : nullptr;
    operands.push_back(feed(bias, direction));
    operands.push_back(b_.reshape(weights, {kind_.gates, size_, size_}));
    for (int i = 0; i < kind_.states; ++i) {
      const Value given = partOf(kFirstState + i, direction, {batch(), size_});
      operands.push_back(given ? given
                               : b_.broadcast(b_.scalar(input_->dtype(), 0), {batch(), size_}));
    }
    const size_t before = operands.size();
    if (bias && resetsLast()) operands.push_back(gatesOf(bias, 5));
    for (int gate = 0; peepholes && gate < 3; ++gate) operands.push_back(gatesOf(peepholes, gate));
    return operands.size() - before;
  }

  std::shared_ptr<const Graph> cellOf(int direction, size_t parameters) const {
    auto graph = std::make_shared<Graph>();
    Builder b(*graph);
    const size_t count = kind_.activations.size();
    Cell cell{node_, b, std::span(activations_).subspan(direction * count, count)};
    const auto input = [&](const char* name) { return b.input(name, {input_->dtype(), {}}); };
    for (int gate = 0; gate < kind_.gates; ++gate) {
      cell.sums.push_back(input("sum"));
      cell.products.push_back(input("product"));
      cell.fed.push_back(input("fed"));
    }
    for (int i = 0; i < kind_.states; ++i) cell.states.push_back(input("state"));
    for (size_t i = 0; i < parameters; ++i) cell.parameters.push_back(input("parameter"));
    for (Value output : kind_.step(cell)) graph->addOutput("", output);
    return graph;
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

Values advanceLSTM(const OnnxNode& node, Builder& b, int direction, Values sums, Values states,
                   Values peepholes) {
  const Kind kind = kindOfLSTM();
  const std::vector<Activation> activations = activationsOf(node, kind, direction + 1);
  return stepLSTM({.node = node,
                   .b = b,
                   .activations = std::span(activations).last(kind.activations.size()),
                   .sums = std::move(sums),
                   .states = std::move(states),
                   .parameters = std::move(peepholes)});
}

Operators recurrentOperators() {
  return {
      recurrent("GRU", {3, 1, {"Sigmoid", "Tanh"}, stepGRU}),
      recurrent("LSTM", kindOfLSTM()),
      recurrent("RNN", {1, 1, {"Tanh"}, stepRNN}),
  };
}

}  // namespace salicon::frontend
