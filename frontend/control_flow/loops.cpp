#include "frontend/control_flow/loops.h"

#include <algorithm>
#include <utility>

#include "frontend/control_flow/loop_variable.h"
#include "ir/eval/evaluator.h"
#include "ir/graph/axes.h"

namespace salicon::frontend {
namespace {

constexpr int64_t kMostIterationsEvaluated = 64;
constexpr int64_t kMostIterationsUnrolled = 1024;
/// A loop of more iterations than this has no room for a row from each.
constexpr int64_t kMostIterationsStacked = int64_t{1} << 30;

using Values = std::vector<Value>;

std::optional<Expr> knownCondition(const OnnxNode& node, Value condition) {
  if (!condition) return always();
  const std::optional<Elements> elements = node.knownElements(condition);
  return elements ? std::optional(elements->at(0)) : std::nullopt;
}

/// A condition on counters and dimensions without which a Bool scalar is false. It looks through
/// `a and b`, which a script may spell as an If.
Expr necessaryFor(const OnnxNode& node, const Graph& graph, Value condition) {
  const auto unlessData = [&](Expr expr) { return graph.binderOf(expr) ? always() : expr; };
  if (condition->isMap(Opcode::And)) {
    return both(necessaryFor(node, graph, condition->operands[0]),
                necessaryFor(node, graph, condition->operands[1]));
  }
  if (const std::optional<Expr> known = knownCondition(node, condition)) return unlessData(*known);
  const auto* result = condition->as<Result>();
  const auto* branch = result ? condition->operands[0]->as<If>() : nullptr;
  if (!branch) return always();
  const auto isFalseIn = [&](const Graph& body) {
    const Value value = body.outputs()[result->index].value;
    return value->foldable && fold(value).at(0).integer == 0;
  };
  if (isFalseIn(*branch->ifFalse)) return unlessData(branch->condition);
  return isFalseIn(*branch->ifTrue) ? unlessData(negate(branch->condition)) : always();
}

bool holdsOnlyShapes(const OnnxNode& node, const Iteration& iteration) {
  const auto isKnown = [&](Value value) { return node.knownElements(value).has_value(); };
  return std::ranges::all_of(iteration.stacked, isKnown) &&
         std::ranges::all_of(iteration.carried, [&](const OnnxValue& value) {
           if (const auto* tensor = std::get_if<Value>(&value)) return isKnown(*tensor);
           const auto* sequence = std::get_if<Sequence>(&value);
           return !sequence ||
                  (!sequence->stacked && std::ranges::all_of(sequence->items, isKnown));
         });
}

/// Builds each iteration in line. Nothing if the iterations are not known, are more than `most`, or
/// if `accept` iterations one down.
std::optional<Iteration> unroll(const OnnxNode& node, Builder& b, const LoopDefinition& loop,
                                int64_t most, const std::function<bool(const Iteration&)>& accept) {
  Iteration iteration{loop.condition, loop.initial};
  std::vector<Values> rows;
  for (int64_t index = 0; accept(iteration); ++index) {
    const std::optional<Expr> condition =
        knownCondition(node, loop.condition ? iteration.condition : nullptr);
    const Expr isDue = less(index, loop.tripCount);
    if (isDue == 0 || condition == Expr(0)) {
      // Only an iteration can tell the type of what is stacked.
      if (index == 0 && node.outputCount() > std::ssize(loop.initial)) break;
      for (size_t i = 0; i < rows.size(); ++i) iteration.stacked[i] = b.concat(rows[i], 0);
      return iteration;
    }
    if (isDue != always() || condition != always() || index == most) break;
    iteration = loop.body(index, iteration.carried);
    rows.resize(iteration.stacked.size());
    for (size_t i = 0; i < rows.size(); ++i)
      rows[i].push_back(withAxis(b, iteration.stacked[i], 0));
  }
  return std::nullopt;
}

/// The trip count of a loop that goes on after iteration `index` while `condition` holds, if that
/// compares a counter with a limit.
std::optional<Expr> tripCountWhile(Expr condition, Expr index) {
  if (!condition.dependsOn(index)) return select(condition, kEndlessTripCount, 1);
  if (condition.kind() == ExprKind::All) {
    Expr fewest = kEndlessTripCount;
    for (Expr part : condition.operands()) {
      const std::optional<Expr> tripCount = tripCountWhile(part, index);
      if (!tripCount) return std::nullopt;
      fewest = min(fewest, *tripCount);
    }
    return fewest;
  }
  if (condition.kind() != ExprKind::NonNegative) return std::nullopt;
  const Expr margin = condition.operands()[0];
  const int64_t stride = strideOf(margin, index).value_or(0);
  if (stride >= 0) return std::nullopt;
  return max(floorDiv(substitute(margin, index, 0), -stride) + 2, 1);
}

/// Finds by trial how the carried values behave, and builds the Loop that relies on it.
class LoopBuilder {
 public:
  LoopBuilder(const OnnxNode& node, Builder& builder, LoopDefinition loop, bool padsItems)
      : node_(node), b_(builder), loop_(std::move(loop)) {
    for (const OnnxValue& initial : loop_.initial)
      variables_.emplace_back(node, builder, initial, padsItems);
  }

  Iteration build() {
    while (true) {
      try {
        return attempt();
      } catch (const Revised&) {
        continue;
      } catch (const Error&) {
        bool doubted = false;
        for (LoopVariable& variable : variables_) doubted |= variable.doubtCounter();
        if (!doubted && !std::ranges::any_of(variables_, &LoopVariable::doubtAppending)) throw;
      }
    }
  }

 private:
  /// Abandons a body that was built on a hypothesis that it refuted.
  struct Revised {};

  bool needsRoom() const {
    return stacks_ || std::ranges::any_of(variables_, &LoopVariable::grows);
  }

  Iteration attempt() {
    // One iteration past the user's bound is enough to tell that it was passed.
    const std::optional<int64_t> limit = node_.extentLimit();
    const bool isCapped = needsRoom() && limit && *limit < loop_.tripCount.bounds().max;
    const Expr tripCount = isCapped ? min(loop_.tripCount, *limit + 1) : loop_.tripCount;

    // The first carried values are the condition, if there is one, and the count of iterations.
    Values initial;
    if (loop_.condition) initial.push_back(loop_.condition);
    initial.push_back(b_.dimension(0));
    const auto own = std::ssize(initial);
    for (LoopVariable& variable : variables_) variable.enter(tripCount, initial);
    const auto body = [&](Expr index, const Values& carried) {
      return buildIteration(index, tripCount, carried.begin() + own);
    };
    Builder::LoopValues results = b_.loop(tripCount, initial, body, loop_.condition != nullptr);

    Expr done = tripCount;
    const Value count = results.carried[own - 1];
    // The host must wait to learn the count, so it is bound only if a result depends on it.
    const bool isCounted = needsRoom() || std::ranges::any_of(variables_, &LoopVariable::isCounter);
    if ((loop_.condition || isCapped) && isCounted) {
      done = needsRoom() ? node_.bindExtent(count, tripCount)
                         : b_.bindDim(count, "iterations", {0, tripCount.bounds().max});
    }
    for (Value& rows : results.stacked) rows = b_.slice(rows, 0, 0, done);
    Iteration last;
    auto carried = results.carried.cbegin() + own;
    auto stacked = results.stacked.cbegin();
    for (LoopVariable& variable : variables_)
      last.carried.push_back(variable.leave(done, carried, stacked));
    last.stacked.assign(stacked, results.stacked.cend());
    return last;
  }

  Builder::LoopValues buildIteration(Expr index, Expr tripCount, LoopVariable::Cursor carried) {
    OnnxValues inputs;
    for (LoopVariable& variable : variables_) inputs.push_back(variable.read(index, carried));
    const Iteration iteration = loop_.body(index, inputs);
    bool holds = true;
    for (size_t i = 0; i < variables_.size(); ++i)
      holds &= variables_[i].confirm(index, iteration.carried[i]);
    if (!holds || foldCondition(index, iteration.condition)) throw Revised{};
    if (!iteration.stacked.empty() && !std::exchange(stacks_, true) &&
        loop_.tripCount.bounds().max > node_.extentLimit().value_or(kMostIterationsStacked)) {
      throw Revised{};
    }
    // Only now, since the condition may just have given a bound.
    if (needsRoom() && tripCount.bounds().max > kMostIterationsStacked)
      node_.refuseUnbounded(tripCount, "the trip count");

    Builder::LoopValues values;
    if (loop_.condition) values.carried.push_back(iteration.condition);
    values.carried.push_back(b_.dimension(index + 1));
    for (size_t i = 0; i < variables_.size(); ++i)
      variables_[i].write(index, iteration.carried[i], values);
    // A slice at the index cannot be proved to lie within an axis as long as the loop.
    for (Value row : iteration.stacked) {
      Shape shape = row->shape();
      for (Expr& extent : shape) extent = substitute(extent, index, 0);
      values.stacked.push_back(
          loop_.tripCount.isConstant()
              ? row
              : b_.conform(row, shape, "a stacked value's extents in each iteration"));
    }
    return values;
  }

  /// Turns what the condition says of counters and dimensions into a trip count, and drops it if
  /// that is all that it says. False if nothing changed.
  bool foldCondition(Expr index, Value next) {
    if (!loop_.condition) return false;
    const Expr necessary = necessaryFor(node_, b_.graph(), next);
    const std::optional<Expr> tripCount = tripCountWhile(necessary, index);
    if (!tripCount) return false;
    const std::optional<Expr> starts = knownCondition(node_, loop_.condition);
    if (starts && knownCondition(node_, next) == necessary) {
      loop_.tripCount = min(loop_.tripCount, *starts * *tripCount);
      loop_.condition = nullptr;
      return true;
    }
    if (tripCount->bounds().max >= loop_.tripCount.bounds().max) return false;
    loop_.tripCount = min(loop_.tripCount, *tripCount);
    return true;
  }

  const OnnxNode& node_;
  Builder& b_;
  LoopDefinition loop_;
  std::vector<LoopVariable> variables_;
  bool stacks_ = false;
};

/// When the first iteration runs, unless data decides that.
std::optional<Expr> startsIf(const OnnxNode& node, const LoopDefinition& loop) {
  const std::optional<Expr> condition = knownCondition(node, loop.condition);
  return condition ? std::optional(both(less(0, loop.tripCount), *condition)) : std::nullopt;
}

/// Whether the first iteration changes the shape of a carried tensor, and the second of none. That
/// is what becomes of a zero that is broadcast in a sum.
bool settlesAfterFirstIteration(const LoopDefinition& loop) {
  const auto shapesOf = [](const OnnxValues& values) {
    std::vector<Shape> shapes;
    for (const OnnxValue& value : values) {
      const auto* tensor = std::get_if<Value>(&value);
      shapes.push_back(tensor && *tensor ? (*tensor)->shape() : Shape{});
    }
    return shapes;
  };
  const OnnxValues first = loop.body(0, loop.initial).carried;
  return shapesOf(first) != shapesOf(loop.initial) &&
         shapesOf(first) == shapesOf(loop.body(1, first).carried);
}

/// Builds the first iteration in line, and a Loop of the others.
Iteration peel(const OnnxNode& node, Builder& b, const LoopDefinition& loop, bool padsItems) {
  const Iteration first = loop.body(0, loop.initial);
  const LoopDefinition rest{
      loop.tripCount - 1, loop.condition ? first.condition : nullptr, first.carried,
      [&](Expr index, const OnnxValues& carried) { return loop.body(index + 1, carried); }};
  Iteration last = LoopBuilder(node, b, rest, padsItems).build();
  for (size_t i = 0; i < last.stacked.size(); ++i)
    last.stacked[i] = b.concat({withAxis(b, first.stacked[i], 0), last.stacked[i]}, 0);
  return last;
}

/// The same for a loop that may have no iterations. It carries only tensors, and stacks nothing.
Iteration peelIf(const OnnxNode& node, Builder& b, const LoopDefinition& loop, Expr starts) {
  const auto tensorsOf = [](const Iteration& iteration) {
    if (!iteration.stacked.empty()) refuse("it stacks values");
    Values tensors;
    for (const OnnxValue& value : iteration.carried)
      tensors.push_back(tensorOf(value, "its state"));
    return tensors;
  };
  const Values last = b.branch(
      starts, [&] { return tensorsOf(peel(node, b, loop, false)); },
      [&] { return tensorsOf({.carried = loop.initial}); });
  return {.carried = {last.begin(), last.end()}};
}

/// Whether `build` succeeds and says so. It is tried aside, and leaves no shape guard behind.
bool works(Builder& b, const std::function<bool()>& build) {
  bool result = false;
  try {
    b.dryRun([&] { result = build(); });
  } catch (const Error&) {
    return false;
  }
  return result;
}

/// What `build` gives, if a trial shows that it gives something.
std::optional<Iteration> ifItWorks(Builder& b,
                                   const std::function<std::optional<Iteration>()>& build) {
  return works(b, [&] { return build().has_value(); }) ? build() : std::nullopt;
}

}  // namespace

Iteration buildLoop(const OnnxNode& node, Builder& b, const LoopDefinition& loop) {
  const auto unrolled = [&](int64_t most, const std::function<bool(const Iteration&)>& accept) {
    return ifItWorks(b, [&] { return unroll(node, b, loop, most, accept); });
  };
  const std::optional<Expr> starts = startsIf(node, loop);
  const auto peeled = [&](bool padsItems) -> std::optional<Iteration> {
    if (!starts) return std::nullopt;
    return ifItWorks(b, [&] {
      return *starts == always() ? peel(node, b, loop, padsItems) : peelIf(node, b, loop, *starts);
    });
  };
  const auto onlyShapes = [&](const Iteration& iteration) {
    return holdsOnlyShapes(node, iteration);
  };
  if (std::optional<Iteration> evaluated = unrolled(kMostIterationsEvaluated, onlyShapes))
    return *evaluated;

  // Items of different shapes keep those shapes fixed if the loop can be unrolled instead.
  const bool padsItems = !loop.tripCount.isConstant();
  if (starts && works(b, [&] { return settlesAfterFirstIteration(loop); })) {
    if (std::optional<Iteration> last = peeled(padsItems)) return *last;
  }
  try {
    return LoopBuilder(node, b, loop, padsItems).build();
  } catch (const Error&) {
    if (auto last = unrolled(kMostIterationsUnrolled, [](const Iteration&) { return true; }))
      return *last;
    if (std::optional<Iteration> last = peeled(true)) return *last;
    if (padsItems) throw;
  }
  return LoopBuilder(node, b, loop, true).build();
}

}  // namespace salicon::frontend
