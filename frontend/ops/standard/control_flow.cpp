// If, Loop and Scan.
#include <algorithm>
#include <set>

#include "frontend/control_flow/loops.h"
#include "frontend/node/malformed.h"
#include "frontend/node/ragged.h"
#include "frontend/node/support.h"
#include "frontend/ops/standard/operators.h"
#include "ir/support/error.h"

namespace salicon::frontend {
namespace {

/// Visits the tensors in these values in order, and puts what `replace` returns in their places.
void replaceTensors(OnnxValues& values, const std::function<Value(Value)>& replace) {
  for (OnnxValue& value : values) {
    if (auto* tensor = std::get_if<Value>(&value)) *tensor = replace(*tensor);
    auto* sequence = std::get_if<Sequence>(&value);
    if (!sequence) continue;
    SharedList items;
    for (Value item : sequence->items) items.append(replace(item));
    sequence->items = std::move(items);
    if (sequence->stacked) sequence->stacked = replace(sequence->stacked);
    for (auto& entry : sequence->sizes) entry.second = replace(entry.second);
  }
}

/// How the value is built, without its tensors.
std::vector<size_t> structureOf(const OnnxValue& value) {
  const auto* sequence = std::get_if<Sequence>(&value);
  if (!sequence) return {value.index()};
  std::vector<size_t> structure{value.index(), sequence->items.size(),
                                size_t{sequence->stacked != nullptr},
                                size_t{sequence->followsEarlierIterations}};
  for (const auto& entry : sequence->sizes) structure.push_back(entry.first);
  return structure;
}

/// Thrown where an If's branches give tensors of different ranks, and the graph may fork instead.
struct RanksDiffer {};

/// Thrown where neither of an If's branches suits the shapes around it.
struct BothBranchesFail : Error {
  explicit BothBranchesFail(const Error& first) : Error(first) {}
};

/// Whether a refusal may come from the shapes alone. One that a flag would mend does not. Nor is it
/// known in a loop, which tries other ways to build its body when one is refused.
bool mayBeDueToShapes(const Error& error, const Builder& b) {
  const bool hasFixes =
      !error.diagnostic.fixes.empty() && !dynamic_cast<const BothBranchesFail*>(&error);
  return error.diagnostic.code == ErrorCode::ModelRefused && !hasFixes &&
         !dynamic_cast<const Malformed*>(&error) && b.tripCount().empty();
}

bool differInRank(const OnnxValue& lhs, const OnnxValue& rhs) {
  const auto* first = std::get_if<Value>(&lhs);
  const auto* second = std::get_if<Value>(&rhs);
  return first && second && (*first)->rank() != (*second)->rank();
}

/// Builds an If. Where its branches give sequences of different lengths, it builds them again with
/// those as stacks, whose extents may differ. A branch that does not suit the shapes around it
/// fails only the runs that take it.
class Branches {
 public:
  Branches(const OnnxNode& node, Builder& builder) : node_(node), b_(builder) {}

  OnnxValues build(Expr condition) {
    while (true) {
      results_.reset();
      guard_.reset();
      try {
        // A branch that fails comes second, so that it can take on the other's types.
        const Expr first = thenFailure_ ? negate(condition) : condition;
        const std::vector<Value> tensors =
            b_.branch(first, [&] { return firstSide(); }, [&] { return secondSide(first); });
        // Checked outside too, it stops a run before any work, and the summary lists it.
        if (guard_ && !b_.graph().binderOf(first)) b_.require(first, *guard_);
        auto next = tensors.begin();
        replaceTensors(*results_, [&](Value /*inBranch*/) { return *next++; });
        return *results_;
      } catch (const Revised&) {
        continue;
      }
    }
  }

 private:
  struct Revised {};

  /// The branch's outputs, or why it does not suit the shapes.
  std::variant<OnnxValues, Error> tryBranch(const char* name) const {
    const Subgraph branch = node_.subgraph(name);
    const Attributes attributes = b_.attributes();
    try {
      return branch({});
    } catch (const Error& error) {
      if (!mayBeDueToShapes(error, b_)) throw;
      b_.setAttributes(attributes);
      return error;
    }
  }

  std::vector<Value> firstSide() {
    auto outcome = tryBranch(thenFailure_ ? "else_branch" : "then_branch");
    if (const auto* error = std::get_if<Error>(&outcome)) {
      if (thenFailure_) throw BothBranchesFail(*thenFailure_);
      thenFailure_.emplace(*error);
      throw Revised{};
    }
    std::vector<Value> tensors = tensorsOf(std::get<OnnxValues>(std::move(outcome)));
    types_.clear();
    for (Value tensor : tensors) {
      for (Expr& extent : types_.emplace_back(tensor->type).shape)
        extent = b_.graph().binderOf(extent) ? 0 : extent;
    }
    return tensors;
  }

  std::vector<Value> secondSide(Expr takesFirst) {
    if (thenFailure_) return failing(takesFirst, *thenFailure_);
    auto outcome = tryBranch("else_branch");
    if (const auto* error = std::get_if<Error>(&outcome)) return failing(takesFirst, *error);
    return tensorsOf(std::get<OnnxValues>(std::move(outcome)));
  }

  /// The If stays, because a guard alone would not keep a condition that is read from data alive.
  std::vector<Value> failing(Expr takesOther, const Error& error) {
    guard_ = fmt::format("{}{}", kRefusedBranch, error.what());
    b_.require(takesOther, *guard_);
    std::vector<Value> zeros;
    zeros.reserve(types_.size());
    for (const TensorType& type : types_)
      zeros.push_back(b_.broadcast(b_.scalar(type.dtype, 0), type.shape));
    return zeros;
  }

  std::vector<Value> tensorsOf(OnnxValues outputs) {
    if (results_ && results_->size() != outputs.size())
      refuse("its branches have {} and {} outputs", results_->size(), outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (results_ && differInRank((*results_)[i], outputs[i]) &&
          !node_.optionsToFix(0).has("const")) {
        throw RanksDiffer{};
      }
      if (auto* sequence = std::get_if<Sequence>(&outputs[i])) prepare(i, *sequence);
      if (!results_ || structureOf((*results_)[i]) == structureOf(outputs[i])) continue;
      if (emptyStacks_.contains(i) && stacked_.insert(i).second) throw Revised{};
      refuse(
          "its branches give different sequences or optionals, so its condition must be known "
          "when compiling");
    }
    std::vector<Value> tensors;
    replaceTensors(outputs, [&](Value tensor) { return tensors.emplace_back(tensor); });
    results_ = std::move(outputs);
    return tensors;
  }

  void prepare(size_t output, Sequence& sequence) {
    const bool isEmpty = sequence.isEmptyList();
    if (stacked_.contains(output) && isEmpty) {
      const TensorType& type = emptyStacks_.at(output);
      sequence.stacked = b_.broadcast(b_.scalar(type.dtype, 0), type.shape);
    } else if (stacked_.contains(output)) {
      sequence = asStack(b_, sequence);
    } else if (!isEmpty) {
      TensorType type = (sequence.stacked ? sequence.stacked : sequence.items[0])->type;
      if (!sequence.stacked) type.shape.insert(type.shape.begin(), 0);
      type.shape[0] = 0;
      for (Expr& extent : type.shape) extent = b_.graph().binderOf(extent) ? 0 : extent;
      emptyStacks_[output] = type;
    }
  }

  const OnnxNode& node_;
  Builder& b_;
  std::optional<OnnxValues> results_;
  /// Those of the first side's tensors, as the second can state them.
  std::vector<TensorType> types_;
  std::optional<Error> thenFailure_;
  /// Why a run that takes the second side fails, if it does.
  std::optional<std::string> guard_;
  /// The outputs that must be stacks, and the type of a stack of no items for each that could be.
  std::set<size_t> stacked_;
  std::map<size_t, TensorType> emptyStacks_;
};

/// The option that takes one end off a dimension's range, if that decides the condition.
std::optional<OptionValue> optionToDecide(Expr condition) {
  if (condition.symbols().size() != 1) return std::nullopt;
  const Expr symbol = condition.symbols()[0];
  const auto [least, most] = symbol.bounds();
  for (const Interval bounds : {Interval{least + 1, most}, Interval{least, most - 1}}) {
    if (bounds.min < bounds.max &&
        substitute(condition, symbol, Expr::symbol(symbol.name(), bounds)).isConstant()) {
      return OptionValue{"dim", fmt::format("{}..{}", bounds.min, bounds.max), symbol.name()};
    }
  }
  return std::nullopt;
}

Results importIf(const OnnxNode& node, Builder& b) {
  const Expr given = node.expressionOf(0);
  const bool isCondition = given.kind() == ExprKind::NonNegative || given.kind() == ExprKind::All;
  const Expr condition = isCondition ? given : negate(equal(given, 0));
  const auto onlyOneBranch = [&] {
    node.ignore({"then_branch", "else_branch"});
    const bool holds = node.decide(condition, toString(condition));
    return node.subgraph(holds ? "then_branch" : "else_branch")({});
  };
  if (condition.isConstant()) return onlyOneBranch();
  try {
    return Branches(node, b).build(condition);
  } catch (const RanksDiffer&) {
    return onlyOneBranch();
  } catch (Error& error) {
    const SuggestedOptions suggested = node.optionsToFix(0);
    const bool readsData = suggested.has("const");
    std::vector<Fix>& fixes = error.diagnostic.fixes;
    // An input whose shape varies is no candidate for freezing.
    if (!fixes.empty() || suggested.empty() || (readsData && suggested.has("dim"))) throw;
    fixes.push_back({suggested.values});
    if (const auto narrower = readsData ? std::nullopt : optionToDecide(condition))
      fixes.push_back({{*narrower}});
    fixes.back().advice = "so that only one branch is compiled";
    throw;
  }
}

/// Splits a body's outputs, from `first` on, into carried values and rows to stack.
Iteration iterationOf(const OnnxValues& outputs, size_t first, size_t carried, size_t count) {
  requireLength("its body's list of outputs", outputs.size(), first + std::max(carried, count));
  Iteration iteration;
  for (size_t i = first; i < outputs.size(); ++i) {
    if (i < first + carried) {
      iteration.carried.push_back(outputs[i]);
    } else {
      iteration.stacked.push_back(tensorOf(outputs[i], "a scanned output of its body"));
    }
  }
  return iteration;
}

OnnxValues resultsOf(const Iteration& last) {
  OnnxValues results = last.carried;
  results.insert(results.end(), last.stacked.begin(), last.stacked.end());
  return results;
}

/// The first values of what a Loop or a Scan carries.
OnnxValues inputsBetween(const OnnxNode& node, int first, int end) {
  OnnxValues values;
  for (int index = first; index < end; ++index) {
    if (isAbsent(values.emplace_back(node.operand(index)))) refuse("input {} is missing", index);
  }
  return values;
}

Results importLoop(const OnnxNode& node, Builder& b) {
  if (!node.hasInput(0) && !node.hasInput(1))
    refuse("it has neither a trip count nor a condition, and would never end");
  LoopDefinition loop;
  loop.tripCount = node.hasInput(0) ? max(node.expressionOf(0), 0) : kEndlessTripCount;
  // Exporters write "no limit" as the largest integer, to which a counter could add nothing.
  loop.tripCount = min(loop.tripCount, kEndlessTripCount);
  if (node.hasInput(1)) loop.condition = b.cast(toScalar(b, node.input(1)), DType::Bool);
  loop.initial = inputsBetween(node, 2, node.inputCount());
  const Subgraph body = node.subgraph("body");
  loop.body = [&](Expr index, const OnnxValues& carried) {
    OnnxValues inputs{b.dimension(index), b.scalar(DType::Bool, 1)};
    inputs.insert(inputs.end(), carried.begin(), carried.end());
    const OnnxValues outputs = body(inputs);
    Iteration iteration = iterationOf(outputs, 1, carried.size(), node.outputCount());
    iteration.condition =
        b.cast(toScalar(b, tensorOf(outputs[0], "its body's condition")), DType::Bool);
    return iteration;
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
Iteration scanRows(const OnnxNode& node, Builder& b, const OnnxValues& initial,
                   std::vector<Value> scanned, const std::string& directions) {
  LoopDefinition loop{.tripCount = scanned[0]->shape()[0], .initial = initial};
  for (size_t i = 0; i < scanned.size(); ++i) {
    b.require(equal(scanned[i]->shape()[0], loop.tripCount), "the scanned inputs differ in length");
    if (setting(node, directions, i, scanned.size()) != 0) scanned[i] = reverse(b, scanned[i], 0);
  }
  const Subgraph body = node.subgraph("body");
  loop.body = [&](Expr index, const OnnxValues& carried) {
    OnnxValues inputs = carried;
    for (Value rows : scanned) inputs.emplace_back(rowOf(b, rows, 0, index));
    return iterationOf(body(inputs), 0, carried.size(), node.outputCount());
  };
  return buildLoop(node, b, loop);
}

/// In opset 8 every value has a batch axis first, and each sample may have its own length.
Results importBatchedScan(const OnnxNode& node, Builder& b, int firstScanned) {
  const Shape& shape = node.input(firstScanned, 2)->shape();
  const auto sample = [&](Expr index, const auto&) {
    Expr length = shape[1];
    if (node.hasInput(0)) {
      const Value lengths = b.reshape(node.input(0, 1), {shape[0]});
      length = node.bindExtent(rowOf(b, lengths, 0, index), shape[1]);
      b.require(lessEqual(length, shape[1]), "a sequence is longer than its input");
    }
    OnnxValues initial;
    std::vector<Value> scanned;
    for (int i = 1; i < node.inputCount(); ++i) {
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
    const Iteration last = scanRows(node, b, initial, scanned, "directions");
    Builder::LoopValues values;
    for (const OnnxValue& state : last.carried)
      values.stacked.push_back(tensorOf(state, "a state"));
    for (Value rows : last.stacked)
      values.stacked.push_back(b.padAxis(rows, 0, 0, shape[1] - length));
    return values;
  };
  return b.loop(shape[0], {}, sample).stacked;
}

Results importScan(const OnnxNode& node, Builder& b) {
  const int64_t count = node.integer("num_scan_inputs");
  const int64_t first = node.inputCount() - std::max<int64_t>(count, 0);
  if (count < 1 || first < (node.opset() < 9 ? 1 : 0))
    refuse("attribute 'num_scan_inputs' cannot be {}", count);
  if (node.opset() < 9) return importBatchedScan(node, b, static_cast<int>(first));

  std::vector<Value> scanned;
  for (int i = 0; i < count; ++i) {
    const Value x = node.input(static_cast<int>(first) + i, 1);
    scanned.push_back(
        moveAxis(b, x, toAxis(setting(node, "scan_input_axes", i, count), x->rank()), 0));
  }
  const OnnxValues initial = inputsBetween(node, 0, static_cast<int>(first));
  Iteration last = scanRows(node, b, initial, scanned, "scan_input_directions");
  if (last.stacked.empty()) node.ignore({"scan_output_axes", "scan_output_directions"});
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
       "Both branches give the same types, and the same ranks if the condition depends on data"},
      {"Loop", importLoop,
       "Outputs that are stacked or grow need a bound on the trip count. A sequence that a loop "
       "reads "
       "and changes holds one shape, unless the trip count is fixed"},
      {"Scan", importScan}};
}

}  // namespace salicon::frontend
