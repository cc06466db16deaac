#include "ir/graph.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "ir/overloaded.h"

namespace salicon {
namespace {

bool isFoldable(const Node& node) {
  const bool opIsFixed =
      std::visit(Overloaded{[](const Input&) { return false; }, [](const Stored&) { return false; },
                            [&](const auto&) { return isStatic(expressionsOf(node.op)); }},
                 node.op);
  return opIsFixed && isStatic(node.shape()) && std::ranges::all_of(node.operands, &Node::foldable);
}

}  // namespace

bool Constant::operator==(const Constant& other) const {
  constexpr int64_t kMostBytesCompared = 64;
  if (tensor.dtype() != other.tensor.dtype() || tensor.extents() != other.tensor.extents()) {
    return false;
  }
  return tensor.data() == other.tensor.data() || tensor.size() == 0 ||
         (tensor.bytes() <= kMostBytesCompared &&
          std::memcmp(tensor.data(), other.tensor.data(), tensor.bytes()) == 0);
}

std::vector<Expr> expressionsOf(const Op& op) {
  if (const auto* iota = std::get_if<Iota>(&op)) return {iota->start, iota->step};
  if (const auto* view = std::get_if<View>(&op)) {
    if (const auto* slice = std::get_if<Slice>(&view->step)) return {slice->start};
    if (const auto* pad = std::get_if<Pad>(&view->step)) return pad->before;
  }
  if (const auto* composite = std::get_if<Composite>(&op)) {
    if (const auto* conv = std::get_if<Convolution>(&composite->kind)) return conv->padBefore;
  }
  return {};
}

std::string toString(const Origin& origin) {
  return origin.name.empty() ? origin.op : fmt::format("{} '{}'", origin.op, origin.name);
}

Value Graph::append(Op op, std::vector<Value> operands, TensorType type, Origin origin) {
  auto node = std::make_unique<Node>(Node{std::move(op), std::move(operands), std::move(type),
                                          std::move(origin), static_cast<int>(nodes_.size())});
  node->foldable = isFoldable(*node);
  nodes_.push_back(node.get());
  if (node->as<Input>()) inputs_.push_back(node.get());
  storage_.push_back(std::move(node));
  return nodes_.back();
}

void Graph::addOutput(std::string name, Value value) {
  outputs_.push_back({std::move(name), value});
}

void Graph::addRequirement(Requirement requirement) {
  if (std::ranges::find(requirements_, requirement.condition, &Requirement::condition) ==
      requirements_.end()) {
    requirements_.push_back(std::move(requirement));
  }
}

std::vector<Expr> Graph::dimensions() const {
  std::vector<Expr> dimensions;
  for (Value input : inputs_) {
    for (Expr extent : input->shape()) {
      for (Expr symbol : extent.symbols()) {
        if (std::ranges::find(dimensions, symbol) == dimensions.end()) dimensions.push_back(symbol);
      }
    }
  }
  return dimensions;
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
