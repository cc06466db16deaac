// If, Loop and Scan.
#include <algorithm>

#include "frontend/loops.h"
#include "frontend/operators/support.h"

namespace salicon::frontend {
namespace {

/// The places of the tensors in these values, in order.
std::vector<Value*> tensorsIn(OnnxValues& values) {
  std::vector<Value*> places;
  for (OnnxValue& value : values) {
    if (auto* tensor = std::get_if<Value>(&value)) places.push_back(tensor);
    auto* sequence = std::get_if<Sequence>(&value);
    if (!sequence) continue;
    for (Value& item : sequence->items) places.push_back(&item);
    if (sequence->stacked) places.push_back(&sequence->stacked);
  }
  return places;
}

/// How the values are built, without their tensors.
std::vector<size_t> structureOf(const OnnxValues& values) {
  std::vector<size_t> structure;
  for (const OnnxValue& value : values) {
    structure.push_back(value.index());
    if (const auto* sequence = std::get_if<Sequence>(&value)) {
      structure.insert(structure.end(),
                       {sequence->items.size(), size_t{sequence->followsEarlierTurns}});
    }
  }
  return structure;
}

Results importIf(const OnnxNode& node, Builder& b) {
  const Expr condition = negate(equal(node.expressionOf(0), 0));
  if (condition.isConstant())
    return node.subgraph(condition == 0 ? "else_branch" : "then_branch")({});

  std::optional<OnnxValues> results;
  const auto branch = [&](const char* name) {
    return [&, name] {
      OnnxValues outputs = node.subgraph(name)({});
      if (results && structureOf(*results) != structureOf(outputs)) {
        refuse(
            "its branches give different sequences or optionals, so its condition must be known "
            "when compiling");
      }
      std::vector<Value> tensors;
      for (const Value* place : tensorsIn(outputs)) tensors.push_back(*place);
      results = std::move(outputs);
      return tensors;
    };
  };
  try {
    const std::vector<Value> tensors =
        b.branch(condition, branch("then_branch"), branch("else_branch"));
    auto next = tensors.begin();
    for (Value* place : tensorsIn(*results)) *place = *next++;
  } catch (const Error& error) {
    const std::string flags = node.flagsToFix(0);
    if (flags.empty() || std::string_view(error.what()).find("try:") != std::string_view::npos)
      throw;
    refuse("{}\n  try: {}, so that only one branch is compiled", error.what(), flags);
  }
  return *results;
}

/// Splits a body's outputs, from `first` on, into carried values and rows to stack.
Turn turnOf(const OnnxValues& outputs, size_t first, size_t carried, size_t count) {
  requireLength("its body's list of outputs", outputs.size(), first + std::max(carried, count));
  Turn turn;
  for (size_t i = first; i < outputs.size(); ++i) {
    if (i < first + carried) {
      turn.carried.push_back(outputs[i]);
    } else {
      turn.stacked.push_back(tensorOf(outputs[i], "a scanned output of its body"));
    }
  }
  return turn;
}

OnnxValues resultsOf(const Turn& last) {
  OnnxValues results = last.carried;
  results.insert(results.end(), last.stacked.begin(), last.stacked.end());
  return results;
}

Results importLoop(const OnnxNode& node, Builder& b) {
  if (!node.hasInput(0) && !node.hasInput(1))
    refuse("it has neither a trip count nor a condition, and would never end");
  LoopDefinition loop;
  loop.turns = node.hasInput(0) ? max(node.expressionOf(0), 0) : kEndlessTurns;
  if (node.hasInput(1)) loop.condition = b.cast(toScalar(b, node.input(1)), DType::Bool);
  for (size_t i = 2; i < node.operands().size(); ++i) loop.initial.push_back(node.operands()[i]);
  loop.body = [&](Expr index, const OnnxValues& carried) {
    OnnxValues inputs{b.dimension(index), b.scalar(DType::Bool, 1)};
    inputs.insert(inputs.end(), carried.begin(), carried.end());
    const OnnxValues outputs = node.subgraph("body")(inputs);
    Turn turn = turnOf(outputs, 1, carried.size(), node.outputCount());
    turn.condition = b.cast(toScalar(b, tensorOf(outputs[0], "its body's condition")), DType::Bool);
    return turn;
  };
  return resultsOf(buildLoop(node, b, loop));
}

/// One element of a list attribute that is all zeros if it is absent.
int64_t setting(const OnnxNode& node, const std::string& name, size_t position, size_t count) {
  const Integers list = node.integers(name, Integers(count, 0));
  requireLength(fmt::format("attribute '{}'", name), list.size(), count);
  return list[position];
}

/// Runs the body over the first axis of each scanned value.
Turn scanRows(const OnnxNode& node, Builder& b, const OnnxValues& initial,
              std::vector<Value> scanned, const std::string& directions) {
  LoopDefinition loop{.turns = scanned[0]->shape()[0], .initial = initial};
  for (size_t i = 0; i < scanned.size(); ++i) {
    b.require(equal(scanned[i]->shape()[0], loop.turns), "the scanned inputs differ in length");
    if (setting(node, directions, i, scanned.size()) != 0) scanned[i] = reverse(b, scanned[i], 0);
  }
  loop.body = [&](Expr index, const OnnxValues& carried) {
    OnnxValues inputs = carried;
    for (Value rows : scanned) inputs.emplace_back(rowOf(b, rows, 0, index));
    return turnOf(node.subgraph("body")(inputs), 0, carried.size(), node.outputCount());
  };
  return buildLoop(node, b, loop);
}

/// In opset 8 every value has a batch axis first, and each sample may have its own length.
Results importBatchedScan(const OnnxNode& node, Builder& b, int firstScanned) {
  const Shape& shape = node.input(firstScanned, 2)->shape();
  const auto sample = [&](Expr index, const auto&) {
    Expr length = shape[1];
    if (node.hasInput(0)) {
      length = node.bindExtent(rowOf(b, node.input(0, 1), 0, index), shape[1]);
      b.require(lessEqual(length, shape[1]), "a sequence is longer than its input");
    }
    OnnxValues initial;
    std::vector<Value> scanned;
    for (int i = 1; i < std::ssize(node.operands()); ++i) {
      const Value all = node.input(i, i < firstScanned ? 1 : 2);
      b.require(equal(all->shape()[0], shape[0]), "the inputs' batches differ");
      const Value row = rowOf(b, all, 0, index);
      if (i < firstScanned) {
        initial.emplace_back(row);
      } else {
        b.require(equal(row->shape()[0], shape[1]), "the scanned inputs differ in length");
        scanned.push_back(b.slice(row, 0, 0, length));
      }
    }
    const Turn last = scanRows(node, b, initial, scanned, "directions");
    Builder::LoopValues values;
    for (const OnnxValue& state : last.carried)
      values.stacked.push_back(tensorOf(state, "a state"));
    for (Value rows : last.stacked) {
      Shape after(rows->rank(), 0);
      after[0] = shape[1] - length;
      values.stacked.push_back(b.pad(rows, Shape(rows->rank(), 0), after));
    }
    return values;
  };
  return b.loop(shape[0], {}, sample).stacked;
}

Results importScan(const OnnxNode& node, Builder& b) {
  const int64_t count = node.integer("num_scan_inputs");
  const int64_t first = std::ssize(node.operands()) - count;
  if (count < 1 || first < (node.opset() < 9 ? 1 : 0))
    refuse("attribute 'num_scan_inputs' cannot be {}", count);
  if (node.opset() < 9) return importBatchedScan(node, b, static_cast<int>(first));

  std::vector<Value> scanned;
  for (int i = 0; i < count; ++i) {
    const Value x = node.input(static_cast<int>(first) + i, 1);
    scanned.push_back(
        moveAxis(b, x, toAxis(setting(node, "scan_input_axes", i, count), x->rank()), 0));
  }
  const OnnxValues initial(node.operands().begin(), node.operands().begin() + first);
  Turn last = scanRows(node, b, initial, scanned, "scan_input_directions");
  for (size_t i = 0; i < last.stacked.size(); ++i) {
    Value& rows = last.stacked[i];
    const size_t outputs = last.stacked.size();
    if (setting(node, "scan_output_directions", i, outputs) != 0) rows = reverse(b, rows, 0);
    rows =
        moveAxis(b, rows, 0, toAxis(setting(node, "scan_output_axes", i, outputs), rows->rank()));
  }
  return resultsOf(last);
}

}  // namespace

Operators controlFlowOperators() {
  return {
      {"If", importIf,
       "Both branches give the same types and ranks, unless the condition is known when compiling"},
      {"Loop", importLoop,
       "Outputs that are stacked or grow need a bound on the turns. A loop that reads a sequence "
       "that it appends to has a fixed number of turns"},
      {"Scan", importScan}};
}

}  // namespace salicon::frontend
