// The parts of Builder that make bodies and symbols.

#include <algorithm>
#include <array>
#include <set>

#include "ir/graph/builder.h"
#include "ir/graph/rewrite.h"
#include "ir/support/error.h"

namespace salicon {
namespace {

/// The value and all that it depends on, if a body had better compute that than be handed it: a
/// weight, which can then be packed, or a few integers made of dimensions.
std::vector<Value> nodesToCopy(Value value) {
  constexpr int64_t kFewElements = 64;
  std::set<Value> seen{value};
  std::vector<Value> nodes{value};
  for (size_t next = 0; next < nodes.size(); ++next) {
    const Value node = nodes[next];
    const bool isSmall = isStatic(node->shape()) && !node->as<Input>() && !node->as<Result>() &&
                         elementCount(node->shape()).value() <= kFewElements &&
                         !isFloat(node->dtype()) && !node->as<Materialize>();
    if (!node->foldable && !isKeptConstant(node) && !isSmall) return {};
    for (Value operand : node->operands) {
      if (seen.insert(operand).second) nodes.push_back(operand);
    }
  }
  std::ranges::sort(nodes, {}, &Node::id);
  return nodes;
}

/// An extent that the graph around `body` can state, and that is at least `extent`.
Expr boundOutside(const Graph& body, Expr extent) {
  return body.binderOf(extent) ? Expr(extent.bounds().max) : extent;
}

}  // namespace

Builder::FramePointer Builder::newFrame() {
  auto body = std::make_shared<Graph>();
  return bodies_.emplace_back(std::make_shared<Frame>(Frame{body.get(), body}));
}

void Builder::within(const FramePointer& frame, const std::function<void()>& build) {
  const Attributes attributes = attributes_;
  const auto leave = [&] {
    frames_.pop_back();
    attributes_ = attributes;
  };
  frames_.push_back(frame);
  try {
    build();
  } catch (...) {
    leave();
    throw;
  }
  leave();
}

void Builder::dryRun(const std::function<void()>& build) { within(newFrame(), build); }

Value Builder::capture(Value value) {
  Frame& frame = *frames_.back();
  if (frames_.size() == 1 || frame.graph->contains(value)) return value;
  if (const auto found = frame.captures.find(value); found != frame.captures.end()) {
    return found->second;
  }
  for (Value node : nodesToCopy(value)) {
    if (frame.captures.contains(node)) continue;
    Values operands = node->operands;
    for (Value& operand : operands) operand = frame.captures.at(operand);
    frame.captures[node] = copy(node, std::move(operands));
  }
  if (!frame.captures.contains(value)) {
    frame.operands.push_back(value);
    frame.captures[value] = frame.graph->append(Input{std::to_string(frame.operands.size() - 1)},
                                                {}, value->type, value->attributes);
    captured_[frame.captures[value]] = value;
  }
  return frame.captures[value];
}

Value Builder::capturedBy(Value input) const {
  const auto found = captured_.find(input);
  return found == captured_.end() ? nullptr : found->second;
}

std::vector<Expr> Builder::tripCount() const {
  std::vector<Expr> indices;
  for (const FramePointer& frame : frames_) {
    if (frame->iteration) indices.push_back(*frame->iteration);
  }
  return indices;
}

Builder::Values Builder::resultsOf(Value control) {
  Values results(bodiesOf(control->op).front()->outputs().size());
  for (int i = 0; i < std::ssize(results); ++i) {
    results[i] = append(Result{i}, {control}, resultType(control, i));
  }
  return results;
}

Expr Builder::newSymbol(const std::string& name, Interval bounds) {
  const int earlier = symbolUses_[name]++;
  return earlier == 0 ? Expr::symbol(name, bounds)
                      : newSymbol(fmt::format("{}#{}", name, earlier + 1), bounds);
}

std::vector<Expr> Builder::bindDims(Value value, const std::string& name, Interval bounds) {
  const int64_t count = elementCount(value->shape()).value();
  if (bounds.min == bounds.max) return std::vector<Expr>(count, bounds.min);
  const auto home = std::ranges::find_if(
      frames_, [&](const FramePointer& frame) { return frame->graph->contains(value); });
  expect(home != frames_.end(), "a value has left its body");
  std::vector<Expr> symbols;
  within(FramePointer(*home), [&] {
    const Value elements = reshape(cast(value, DType::I64), {count});
    for (int64_t i = 0; i < count; ++i) {
      const Value scalar = reshape(slice(elements, 0, i, 1), {});
      append(BindDim{symbols.emplace_back(newSymbol(name, bounds))}, {scalar}, scalar->type);
    }
  });
  return symbols;
}

// A result whose extent differs between the bodies is padded to fit either, and cut back outside.
// Where only a body knows the extent, it passes that out as one more result.
Builder::Values Builder::branch(Expr condition, const std::function<Values()>& ifTrue,
                                const std::function<Values()>& ifFalse) {
  if (condition.isConstant()) return condition == 0 ? ifFalse() : ifTrue();
  const std::array frames{newFrame(), newFrame()};
  std::array<Values, 2> values;
  within(frames[0], [&] { values[0] = ifTrue(); });
  within(frames[1], [&] { values[1] = ifFalse(); });
  const size_t count = values[0].size();
  if (values[1].size() != count) {
    refuse("its branches have {} and {} outputs", count, values[1].size());
  }

  struct Cut {
    size_t result;
    int axis;
    std::array<Expr, 2> extents;
    bool isPassedOut;
  };
  std::vector<Cut> cuts;
  std::vector<Shape> rooms;
  for (size_t i = 0; i < count; ++i) {
    const Value first = values[0][i];
    const Value second = values[1][i];
    if (first->dtype() != second->dtype() || first->rank() != second->rank()) {
      refuse("output {} is {} in one branch and {} in the other", i, toString(first->type),
             toString(second->type));
    }
    Shape& capacity = rooms.emplace_back();
    for (int axis = 0; axis < first->rank(); ++axis) {
      const std::array extents{first->shape()[axis], second->shape()[axis]};
      const std::array bounds{boundOutside(*frames[0]->graph, extents[0]),
                              boundOutside(*frames[1]->graph, extents[1])};
      capacity.push_back(salicon::max(bounds[0], bounds[1]));
      if (bounds != extents || extents[0] != extents[1]) {
        cuts.push_back({i, axis, extents, bounds != extents});
      }
    }
  }

  for (size_t side = 0; side < 2; ++side) {
    within(frames[side], [&] {
      for (size_t i = 0; i < count; ++i) {
        const Value value = values[side][i];
        Shape after = rooms[i];
        for (int axis = 0; axis < value->rank(); ++axis) {
          after[axis] = after[axis] - value->shape()[axis];
        }
        graph().addOutput("", capture(pad(value, Shape(value->rank(), 0), after)));
      }
      for (const Cut& cut : cuts) {
        if (cut.isPassedOut) graph().addOutput("", dimension(cut.extents[side]));
      }
    });
  }

  // Both bodies take all the operands: first those of one, then those of the other.
  Values operands = frames[0]->operands;
  operands.insert(operands.end(), frames[1]->operands.begin(), frames[1]->operands.end());
  const auto widened = [&](size_t side) {
    const Graph& body = *frames[side]->graph;
    auto result = std::make_shared<Graph>();
    Values inputs;
    for (Value operand : operands) {
      inputs.push_back(result->append(Input{std::to_string(inputs.size())}, {}, operand->type,
                                      operand->attributes));
    }
    const auto own = inputs.begin() + (side == 0 ? 0 : std::ssize(frames[0]->operands));
    for (Value output : inlineGraph(*result, body, {own, own + std::ssize(body.inputs())})) {
      result->addOutput("", output);
    }
    return result;
  };
  Values results = resultsOf(append(If{condition, widened(0), widened(1)}, operands, noTensor()));

  size_t passedOut = count;
  for (const auto& [i, axis, extents, isPassedOut] : cuts) {
    Expr extent = eitherExtent(condition, extents[0], extents[1]);
    if (isPassedOut)
      extent = bindDim(results[passedOut++], attributes_.origin.name, extent.bounds());
    results[i] = slice(results[i], axis, 0, extent);
  }
  results.resize(count);
  return results;
}

Builder::LoopValues Builder::loop(Expr tripCount, const Values& initial, const LoopBody& body,
                                  bool conditional) {
  expect(!conditional || initial.at(0)->type == TensorType{DType::Bool, {}},
         "a Loop's condition is not a Bool scalar");
  tripCount = salicon::max(tripCount, 0);
  const Expr index = newSymbol("iteration", {0, std::max<int64_t>(tripCount.bounds().max - 1, 0)});
  const FramePointer frame = newFrame();
  frame->operands = initial;
  frame->iteration = index;
  within(frame, [&] {
    Values carried;
    for (Value value : initial)
      carried.push_back(input(std::to_string(carried.size()), value->type));
    const LoopValues next = body(index, carried);
    expect(next.carried.size() == carried.size(), "a Loop's body drops a carried value");
    for (int i = 0; i < std::ssize(carried); ++i) {
      const Value value = next.carried[i];
      if (value->dtype() != carried[i]->dtype() || value->rank() != carried[i]->rank()) {
        refuse("a value enters the loop as {} and leaves as {}", toString(carried[i]->type),
               toString(value->type));
      }
      const Value same = conform(value, carried[i]->shape(), "a loop's extents in each iteration");
      graph().addOutput("", capture(same), i);
    }
    for (Value value : next.stacked) {
      for (Expr extent : value->shape()) {
        if (!extent.dependsOn(index) && !graph().binderOf(extent)) continue;
        refuse("an output of {} cannot be stacked: its shape differs from iteration to iteration",
               toString(value->type));
      }
      graph().addOutput("", capture(value));
    }
  });
  const Loop op{index, tripCount, conditional ? std::optional(0) : std::nullopt, frame->body};
  const Values results = resultsOf(append(op, frame->operands, noTensor()));
  const auto firstStacked = results.begin() + std::ssize(initial);
  return {{results.begin(), firstStacked}, {firstStacked, results.end()}};
}

}  // namespace salicon
