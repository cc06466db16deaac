#include "ir/verify/verifier.h"

#include <algorithm>

#include "ir/graph/builder.h"
#include "ir/graph/sequences.h"
#include "ir/graph/text/text.h"
#include "ir/support/error.h"
#include "ir/support/overloaded.h"

namespace salicon {
namespace {

/// The type that Builder, which holds the typing rules, gives the node's operation on its operands.
TensorType derivedType(Value node) {
  Graph scratch;
  Builder b(scratch);
  std::vector<Value> in;
  in.reserve(node->operands.size());
  for (Value operand : node->operands) in.push_back(b.input("", operand->type));
  const auto sameShapes = [&] {
    if (!std::ranges::all_of(in, [&](Value each) { return each->shape() == node->shape(); })) {
      refuse("its operands differ from it in shape");
    }
  };
  return std::visit(
      Overloaded{
          [&](const Input&) { return node->type; },
          [&](const Constant& constant) { return constant.tensor.type(); },
          [&](const Iota&) { return TensorType{DType::I64, node->shape()}; },
          [&](const Map&) {
            sameShapes();
            return b.mapLike(node, in)->type;
          },
          [&](const View& view) { return b.view(in.at(0), view.step)->type; },
          [&](const Concat& concat) { return b.concat(in, concat.axis)->type; },
          [&](const Gather& gather) { return b.gather(in.at(0), in.at(1), gather.axis)->type; },
          [&](const Scatter& how) { return b.scatter(in.at(0), in.at(1), in.at(2), how)->type; },
          [&](const Scan& scan) { return b.scan(scan.combiner, in.at(0), scan.axis)->type; },
          [&](const BindDim&) { return in.at(0)->rank() == 0 ? in[0]->type : TensorType{}; },
          [&](const If&) { return node->type; },
          [&](const Loop&) { return node->type; },
          [&](const Result& result) { return resultType(node->operands.at(0), result.index); },
          [&](const Check& check) {
            sameShapes();
            return b.check(in.at(0), in.at(1), check.message)->type;
          },
          [&](const Reduce& reduce) {
            return b.reduce(reduce.combiner, in.at(0), reduce.axes)->type;
          },
          [&](const Contract& contract) {
            return b.contract(in.at(0), contract.lhs, in.at(1), contract.rhs, node->rank())->type;
          },
          [&](const Custom& custom) { return custom.outputs.at(custom.output); },
          [&](const Materialize&) { return in.at(0)->type; },
          [&](const Stack&) {
            TensorType type = in.at(0)->type;
            type.shape.insert(type.shape.begin(), node->shape().at(0));
            return type;
          },
          [&](const Composite& composite) {
            if (!std::ranges::equal(in, composite.body->inputs(), {}, &Node::type, &Node::type)) {
              refuse("its operands differ from its body's inputs");
            }
            return composite.body->outputs().at(0).value->type;
          },
      },
      node->op);
}

void verifyGraph(const Graph& graph, std::vector<Expr> symbols);

void verifyBodies(Value node, std::vector<Expr> symbols) {
  if (const auto* loop = node->as<Loop>()) symbols.push_back(loop->index);
  const auto areAlike = [](const Output& a, const Output& b) {
    return a.replaces == b.replaces && a.value->dtype() == b.value->dtype() &&
           (a.replaces ? a.value->rank() == b.value->rank() : a.value->type == b.value->type);
  };
  for (const Graph* body : bodiesOf(node->op)) {
    if (!std::ranges::equal(node->operands, body->inputs(), {}, &Node::type, &Node::type)) {
      refuse("its operands differ from its body's inputs");
    }
    if (!std::ranges::equal(body->outputs(), bodiesOf(node->op)[0]->outputs(), areAlike)) {
      refuse("its bodies' outputs differ");
    }
    for (const auto& [name, value, replaces] : body->outputs()) {
      if (node->as<Loop>() && replaces && value->type != body->inputs().at(*replaces)->type) {
        refuse("a carried value changes its type");
      }
    }
    verifyGraph(*body, symbols);
  }
}

void verifyNode(Value node, const Graph& graph, const std::vector<Expr>& symbols) {
  for (Value operand : node->operands) {
    if (!graph.contains(operand) || operand->id >= node->id) {
      refuse("an operand is not an earlier node of this graph");
    }
  }
  for (Expr symbol : symbolsOf(node)) {
    if (std::ranges::count(symbols, symbol) == 0) refuse("nothing binds {}", symbol.name());
  }
  if (const TensorType type = derivedType(node); type != node->type) {
    refuse("its type is {}, and its operands give {}", toString(node->type), toString(type));
  }
  if (node->hasBodies()) verifyBodies(node, symbols);
}

void verifyGraph(const Graph& graph, std::vector<Expr> symbols) {
  for (Value node : graph.nodes()) {
    try {
      verifyNode(node, graph, symbols);
    } catch (const Error& error) {
      internalError(fmt::format("%{} = {}, from {}, is malformed: {}", node->id,
                                describeOperation(node), toString(node->origin()), error.what()));
    }
    if (const auto* bind = node->as<BindDim>()) symbols.push_back(bind->symbol);
  }
  for (const Output& output : graph.outputs()) {
    expect(graph.contains(output.value), "an output is not a node of its graph");
  }
}

}  // namespace

void verify(const Graph& graph) {
  std::vector<Expr> symbols = graph.dimensions();
  if (const auto sequences = Sequences::of(graph)) symbols.push_back(sequences->index);
  verifyGraph(graph, std::move(symbols));
}

void verify(const Module& module) {
  std::map<std::string_view, TensorType> variables;
  for (const Entry& entry : module.entries) {
    verify(entry.graph);
    expect(std::ranges::count(module.entries, entry.name, &Entry::name) == 1,
           "two entries have one name");
    for (Value input : entry.graph.inputs()) {
      if (!isVariable(input)) continue;
      expect(
          variables.try_emplace(input->as<Input>()->name, input->type).first->second == input->type,
          "entries give a variable two types");
    }
  }
}

}  // namespace salicon
