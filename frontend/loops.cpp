#include "frontend/loops.h"

#include <algorithm>
#include <utility>

#include "frontend/loop_variable.h"
#include "ir/axes.h"
#include "ir/evaluator.h"

namespace salicon::frontend {
namespace {

constexpr int64_t kMostTurnsEvaluated = 64;
constexpr int64_t kMostTurnsUnrolled = 1024;
/// A loop of more turns than this has no room for a row from each.
constexpr int64_t kMostTurnsStacked = int64_t{1} << 30;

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

bool holdsOnlyShapes(const OnnxNode& node, const Turn& turn) {
  const auto isKnown = [&](Value value) { return node.knownElements(value).has_value(); };
  return std::ranges::all_of(turn.stacked, isKnown) &&
         std::ranges::all_of(turn.carried, [&](const OnnxValue& value) {
           if (const auto* tensor = std::get_if<Value>(&value)) return isKnown(*tensor);
           const auto* sequence = std::get_if<Sequence>(&value);
           return !sequence ||
                  (!sequence->stacked && std::ranges::all_of(sequence->items, isKnown));
         });
}

/// Builds each turn in line. Nothing if the turns are not known, are more than `most`, or if
/// `accept` turns one down.
std::optional<Turn> unroll(const OnnxNode& node, Builder& b, const LoopDefinition& loop,
                           int64_t most, const std::function<bool(const Turn&)>& accept) {
  Turn turn{loop.condition, loop.initial};
  std::vector<Values> rows;
  for (int64_t index = 0; accept(turn); ++index) {
    const std::optional<Expr> condition =
        knownCondition(node, loop.condition ? turn.condition : nullptr);
    const Expr isDue = less(index, loop.turns);
    if (isDue == 0 || condition == Expr(0)) {
      // Only a turn can tell the type of what is stacked.
      if (index == 0 && node.outputCount() > std::ssize(loop.initial)) break;
      for (size_t i = 0; i < rows.size(); ++i) turn.stacked[i] = b.concat(rows[i], 0);
      return turn;
    }
    if (isDue != always() || condition != always() || index == most) break;
    turn = loop.body(index, turn.carried);
    rows.resize(turn.stacked.size());
    for (size_t i = 0; i < rows.size(); ++i) rows[i].push_back(withAxis(b, turn.stacked[i], 0));
  }
  return std::nullopt;
}

/// The number of turns of a loop that goes on after turn `index` while `condition` holds, if that
/// compares a counter with a limit.
std::optional<Expr> turnsWhile(Expr condition, Expr index) {
  if (!condition.dependsOn(index)) return select(condition, kEndlessTurns, 1);
  if (condition.kind() == ExprKind::All) {
    Expr fewest = kEndlessTurns;
    for (Expr part : condition.operands()) {
      const std::optional<Expr> turns = turnsWhile(part, index);
      if (!turns) return std::nullopt;
      fewest = min(fewest, *turns);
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

  Turn build() {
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

  Turn attempt() {
    // One turn past the user's bound is enough to tell that it was passed.
    const std::optional<int64_t> limit = node_.extentLimit();
    const bool isCapped = needsRoom() && limit && *limit < loop_.turns.bounds().max;
    const Expr turns = isCapped ? min(loop_.turns, *limit + 1) : loop_.turns;

    // The first carried values are the condition, if there is one, and the count of turns.
    Values initial;
    if (loop_.condition) initial.push_back(loop_.condition);
    initial.push_back(b_.dimension(0));
    const auto own = std::ssize(initial);
    for (LoopVariable& variable : variables_) variable.enter(turns, initial);
    const auto body = [&](Expr index, const Values& carried) {
      return buildTurn(index, turns, carried.begin() + own);
    };
    Builder::LoopValues results = b_.loop(turns, initial, body, loop_.condition != nullptr);

    Expr done = turns;
    const Value count = results.carried[own - 1];
    if (loop_.condition || isCapped) {
      done = needsRoom() ? node_.bindExtent(count, turns)
                         : b_.bindDim(count, "turns", {0, turns.bounds().max});
    }
    for (Value& rows : results.stacked) rows = b_.slice(rows, 0, 0, done);
    Turn last;
    auto carried = results.carried.cbegin() + own;
    auto stacked = results.stacked.cbegin();
    for (LoopVariable& variable : variables_)
      last.carried.push_back(variable.leave(done, carried, stacked));
    last.stacked.assign(stacked, results.stacked.cend());
    return last;
  }

  Builder::LoopValues buildTurn(Expr index, Expr turns, LoopVariable::Cursor carried) {
    OnnxValues inputs;
    for (LoopVariable& variable : variables_) inputs.push_back(variable.read(index, carried));
    const Turn turn = loop_.body(index, inputs);
    bool holds = true;
    for (size_t i = 0; i < variables_.size(); ++i)
      holds &= variables_[i].confirm(index, turn.carried[i]);
    if (!holds || foldCondition(index, turn.condition)) throw Revised{};
    if (!turn.stacked.empty() && !std::exchange(stacks_, true) &&
        loop_.turns.bounds().max > node_.extentLimit().value_or(kMostTurnsStacked)) {
      throw Revised{};
    }
    // Only now, since the condition may just have given a bound.
    if (needsRoom() && turns.bounds().max > kMostTurnsStacked)
      node_.refuseUnbounded(turns, "the number of turns");

    Builder::LoopValues values;
    if (loop_.condition) values.carried.push_back(turn.condition);
    values.carried.push_back(b_.dimension(index + 1));
    for (size_t i = 0; i < variables_.size(); ++i)
      variables_[i].write(index, turn.carried[i], values);
    // A slice at the index cannot be proved to lie within an axis as long as the loop.
    for (Value row : turn.stacked) {
      Shape shape = row->shape();
      for (Expr& extent : shape) extent = substitute(extent, index, 0);
      values.stacked.push_back(
          loop_.turns.isConstant()
              ? row
              : b_.conform(row, shape, "a stacked value's extents in each turn"));
    }
    return values;
  }

  /// Turns what the condition says of counters and dimensions into a trip count, and drops it if
  /// that is all that it says. False if nothing changed.
  bool foldCondition(Expr index, Value next) {
    if (!loop_.condition) return false;
    const Expr necessary = necessaryFor(node_, b_.graph(), next);
    const std::optional<Expr> turns = turnsWhile(necessary, index);
    if (!turns) return false;
    const std::optional<Expr> starts = knownCondition(node_, loop_.condition);
    if (starts && knownCondition(node_, next) == necessary) {
      loop_.turns = min(loop_.turns, *starts * *turns);
      loop_.condition = nullptr;
      return true;
    }
    if (turns->bounds().max >= loop_.turns.bounds().max) return false;
    loop_.turns = min(loop_.turns, *turns);
    return true;
  }

  const OnnxNode& node_;
  Builder& b_;
  LoopDefinition loop_;
  std::vector<LoopVariable> variables_;
  bool stacks_ = false;
};

/// When the first turn runs, unless data decides that.
std::optional<Expr> startsIf(const OnnxNode& node, const LoopDefinition& loop) {
  const std::optional<Expr> condition = knownCondition(node, loop.condition);
  return condition ? std::optional(both(less(0, loop.turns), *condition)) : std::nullopt;
}

/// Whether the first turn changes the shape of a carried tensor, and the second of none. That is
/// what becomes of a zero that is broadcast in a sum.
bool settlesAfterFirstTurn(const LoopDefinition& loop) {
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

/// Builds the first turn in line, and a Loop of the others.
Turn peel(const OnnxNode& node, Builder& b, const LoopDefinition& loop, bool padsItems) {
  const Turn first = loop.body(0, loop.initial);
  const LoopDefinition rest{
      loop.turns - 1, loop.condition ? first.condition : nullptr, first.carried,
      [&](Expr index, const OnnxValues& carried) { return loop.body(index + 1, carried); }};
  Turn last = LoopBuilder(node, b, rest, padsItems).build();
  for (size_t i = 0; i < last.stacked.size(); ++i)
    last.stacked[i] = b.concat({withAxis(b, first.stacked[i], 0), last.stacked[i]}, 0);
  return last;
}

/// The same for a loop that may have no turns. It carries only tensors, and stacks nothing.
Turn peelIf(const OnnxNode& node, Builder& b, const LoopDefinition& loop, Expr starts) {
  const auto tensorsOf = [](const Turn& turn) {
    if (!turn.stacked.empty()) refuse("it stacks values");
    Values tensors;
    for (const OnnxValue& value : turn.carried) tensors.push_back(tensorOf(value, "its state"));
    return tensors;
  };
  const Values last = b.branch(
      starts, [&] { return tensorsOf(peel(node, b, loop, false)); },
      [&] { return tensorsOf({.carried = loop.initial}); });
  return {.carried = {last.begin(), last.end()}};
}

/// Whether `build` succeeds and says so. It is tried aside, and leaves no requirement behind.
bool works(Builder& b, const std::function<bool()>& build) {
  bool result = false;
  try {
    b.rehearse([&] { result = build(); });
  } catch (const Error&) {
    return false;
  }
  return result;
}

/// What `build` gives, if a trial shows that it gives something.
std::optional<Turn> ifItWorks(Builder& b, const std::function<std::optional<Turn>()>& build) {
  return works(b, [&] { return build().has_value(); }) ? build() : std::nullopt;
}

}  // namespace

Turn buildLoop(const OnnxNode& node, Builder& b, const LoopDefinition& loop) {
  const auto unrolled = [&](int64_t most, const std::function<bool(const Turn&)>& accept) {
    return ifItWorks(b, [&] { return unroll(node, b, loop, most, accept); });
  };
  const std::optional<Expr> starts = startsIf(node, loop);
  const auto peeled = [&](bool padsItems) -> std::optional<Turn> {
    if (!starts) return std::nullopt;
    return ifItWorks(b, [&] {
      return *starts == always() ? peel(node, b, loop, padsItems) : peelIf(node, b, loop, *starts);
    });
  };
  const auto onlyShapes = [&](const Turn& turn) { return holdsOnlyShapes(node, turn); };
  if (std::optional<Turn> evaluated = unrolled(kMostTurnsEvaluated, onlyShapes)) return *evaluated;

  // Items of different shapes keep those shapes fixed if the loop can be unrolled instead.
  const bool padsItems = !loop.turns.isConstant();
  if (starts && works(b, [&] { return settlesAfterFirstTurn(loop); })) {
    if (std::optional<Turn> last = peeled(padsItems)) return *last;
  }
  try {
    return LoopBuilder(node, b, loop, padsItems).build();
  } catch (const Error&) {
    if (auto last = unrolled(kMostTurnsUnrolled, [](const Turn&) { return true; })) return *last;
    if (std::optional<Turn> last = peeled(true)) return *last;
    if (padsItems) throw;
  }
  return LoopBuilder(node, b, loop, true).build();
}

}  // namespace salicon::frontend
