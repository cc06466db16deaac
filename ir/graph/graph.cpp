#include "ir/graph/graph.h"

#include <algorithm>
#include <functional>

#include "ir/support/overloaded.h"

namespace salicon {
namespace {

bool isFoldable(const Node& node) {
  if (node.as<Input>() || node.as<Materialize>() || node.as<BindDim>() || node.as<Custom>() ||
      node.hasBodies()) {
    return false;
  }
  return isStatic(expressionsOf(node.op)) && isStatic(node.shape()) &&
         std::ranges::all_of(node.operands, &Node::foldable);
}

void addSymbols(std::vector<Expr>& symbols, const std::vector<Expr>& exprs) {
  for (Expr expr : exprs) {
    for (Expr symbol : expr.symbols()) {
      if (std::ranges::find(symbols, symbol) == symbols.end()) symbols.push_back(symbol);
    }
  }
}

}  // namespace

std::vector<Expr> expressionsOf(const Op& op) {
  if (const auto* iota = std::get_if<Iota>(&op)) return {iota->start, iota->step};
  if (const auto* view = std::get_if<View>(&op)) {
    if (const auto* slice = std::get_if<Slice>(&view->step)) return {slice->start};
    if (const auto* pad = std::get_if<Pad>(&view->step)) return pad->before;
  }
  if (const auto* composite = std::get_if<Composite>(&op)) {
    if (const auto* conv = std::get_if<Convolution>(&composite->kind)) return conv->padBefore;
  }
  std::vector<Expr> exprs;
  if (const auto* custom = std::get_if<Custom>(&op)) {
    for (const TensorType& output : custom->outputs) addSymbols(exprs, output.shape);
    addSymbols(exprs, custom->tasks);
    addSymbols(exprs, {custom->workspaceBytes});
  }
  for (const Graph* body : bodiesOf(op)) addSymbols(exprs, body->freeSymbols());
  if (const auto* branch = std::get_if<If>(&op)) exprs.push_back(branch->condition);
  if (const auto* loop = std::get_if<Loop>(&op)) {
    std::erase(exprs, loop->index);
    exprs.push_back(loop->tripCount);
  }
  return exprs;
}

Selection* selectionIn(Op& op) {
  if (auto* contract = std::get_if<Contract>(&op)) return &contract->selection;
  auto* composite = std::get_if<Composite>(&op);
  return composite ? &composite->selection : nullptr;
}

const Selection& selectionOf(Value node) {
  static const Selection none;
  if (node && node->as<Contract>()) return node->as<Contract>()->selection;
  return node && node->as<Composite>() ? node->as<Composite>()->selection : none;
}

std::vector<const Graph*> bodiesOf(const Op& op) {
  if (const auto* branch = std::get_if<If>(&op)) {
    return {branch->ifTrue.get(), branch->ifFalse.get()};
  }
  if (const auto* loop = std::get_if<Loop>(&op)) return {loop->body.get()};
  return {};
}

std::optional<int> overwritingResult(Value node, int operand) {
  if (node->as<Scatter>() && operand == 0) return 0;
  const auto* loop = node->as<Loop>();
  const Output* next = loop ? loop->body->replacementOf(operand) : nullptr;
  return next ? std::optional<int>(next - loop->body->outputs().data()) : std::nullopt;
}

const Shape& givenShape(Value input) {
  const std::optional<TensorType>& unpacked = input->as<Input>()->unpacked;
  return unpacked ? unpacked->shape : input->shape();
}

std::vector<Expr> symbolsOf(Value node) {
  std::vector<Expr> symbols;
  addSymbols(symbols, node->shape());
  addSymbols(symbols, expressionsOf(node->op));
  return symbols;
}

bool widens(Value node) {
  return node->isMap(Opcode::Cast) && holdsEveryValueOf(node->dtype(), node->operands[0]->dtype());
}

DType originalType(Value value) {
  const auto keepsValues = [](Value node) {
    const auto* pad = node->asView<Pad>();
    return widens(node) || (node->as<View>() && (!pad || pad->fill.isZero()));
  };
  while (keepsValues(value)) value = value->operands[0];
  return value->dtype();
}

Expr eitherExtent(Expr condition, Expr ifTrue, Expr ifFalse) {
  if (ifTrue == ifFalse) return ifTrue;
  // The clamps change no value, and give the choice tight bounds.
  return max(min(select(condition, ifTrue, ifFalse), max(ifTrue, ifFalse)), min(ifTrue, ifFalse));
}

TensorType resultType(Value control, int index) {
  const Output& output = bodiesOf(control->op).at(0)->outputs().at(index);
  TensorType type = output.value->type;
  if (const auto* loop = control->as<Loop>(); loop && !output.replaces) {
    type.shape.insert(type.shape.begin(), loop->tripCount);
  }
  if (const auto* branch = control->as<If>(); branch && output.replaces) {
    const Shape& otherwise = branch->ifFalse->outputs().at(index).value->shape();
    for (size_t axis = 0; axis < type.shape.size(); ++axis) {
      type.shape[axis] = eitherExtent(branch->condition, type.shape[axis], otherwise.at(axis));
    }
  }
  return type;
}

Value Graph::append(Op op, std::vector<Value> operands, TensorType type, Attributes attributes) {
  auto node = std::make_unique<Node>(Node{std::move(op), std::move(operands), std::move(type),
                                          std::move(attributes), static_cast<int>(nodes_.size())});
  node->foldable = isFoldable(*node);
  const auto* constant = node->as<Constant>();
  node->isReplaceable =
      constant ? constant->guards != nullptr
               : node->foldable && std::ranges::any_of(node->operands, &Node::isReplaceable);
  nodes_.push_back(node.get());
  if (node->as<Input>()) inputs_.push_back(node.get());
  if (const auto* bind = node->as<BindDim>()) binders_[bind->symbol] = node.get();
  storage_.push_back(std::move(node));
  return nodes_.back();
}

void Graph::addOutput(std::string name, Value value, std::optional<int> replaces) {
  outputs_.push_back({std::move(name), value, replaces});
}

void Graph::addShapeGuard(ShapeGuard shapeGuard) {
  const auto same = std::ranges::find(shapeGuards_, shapeGuard.condition, &ShapeGuard::condition);
  if (same == shapeGuards_.end()) {
    shapeGuards_.push_back(std::move(shapeGuard));
  } else {
    same->isAssumed |= shapeGuard.isAssumed;
  }
}

bool Graph::contains(Value value) const {
  return value && value->id < std::ssize(nodes_) && nodes_[value->id] == value;
}

const Output* Graph::replacementOf(int input) const {
  const auto found = std::ranges::find(outputs_, std::optional(input), &Output::replaces);
  return found == outputs_.end() ? nullptr : &*found;
}

std::vector<Value> Graph::givenInputs() const {
  std::vector<Value> given;
  for (int position = 0; Value input : inputs_) {
    if (!replacementOf(position++)) given.push_back(input);
  }
  return given;
}

bool Graph::hasGrowingState() const {
  const auto grows = [](Expr now, Expr next) {
    return now.kind() == ExprKind::Symbol && next != now && next.dependsOn(now);
  };
  return std::ranges::any_of(outputs_, [&](const Output& output) {
    return output.replaces && !std::ranges::equal(inputs_[*output.replaces]->shape(),
                                                  output.value->shape(), std::not_fn(grows));
  });
}

bool appendsToState(const Graph& graph, Value node) {
  return node->as<Concat>() && std::ranges::any_of(graph.outputs(), [&](const Output& output) {
           return output.value == node && output.replaces &&
                  graph.inputs()[*output.replaces] == node->operands[0];
         });
}

std::vector<Expr> Graph::dimensions() const {
  std::vector<Expr> dimensions;
  for (Value input : inputs_) addSymbols(dimensions, givenShape(input));
  return dimensions;
}

std::vector<Expr> Graph::freeSymbols() const {
  std::vector<Expr> symbols;
  for (Value node : nodes_) addSymbols(symbols, symbolsOf(node));
  for (const ShapeGuard& shapeGuard : shapeGuards_) addSymbols(symbols, {shapeGuard.condition});
  std::erase_if(symbols, [&](Expr symbol) { return binders_.contains(symbol); });
  return symbols;
}

Value Graph::binderOf(Expr expr) const {
  Value last = nullptr;
  for (Expr symbol : expr.symbols()) {
    const auto found = binders_.find(symbol);
    if (found != binders_.end() && (!last || last->id < found->second->id)) last = found->second;
  }
  return last;
}

std::vector<ShapeGuard> Graph::shapeGuardsAfter(Value binder) const {
  std::vector<ShapeGuard> due;
  std::ranges::copy_if(shapeGuards_, std::back_inserter(due),
                       [&](const ShapeGuard& each) { return binderOf(each.condition) == binder; });
  return due;
}

Uses::Uses(const Graph& graph) : users_(graph), isOutput_(graph) {
  for (Value node : graph.nodes()) {
    for (Value operand : node->operands) {
      std::vector<Value>& users = users_[operand];
      if (users.empty() || users.back() != node) users.push_back(node);
    }
  }
  for (const Output& output : graph.outputs()) isOutput_[output.value] = true;
}

}  // namespace salicon
