#include "ir/verifier.h"

#include <algorithm>

#include "ir/builder.h"
#include "ir/error.h"
#include "ir/overloaded.h"
#include "ir/printer.h"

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
          [&](const Map& map) {
            sameShapes();
            return (map.opcode == Opcode::Cast ? b.cast(in.at(0), node->dtype())
                                               : b.map(map.opcode, in))
                ->type;
          },
          [&](const View& view) { return b.view(in.at(0), view.step)->type; },
          [&](const Concat& concat) { return b.concat(in, concat.axis)->type; },
          [&](const Gather& gather) { return b.gather(in.at(0), in.at(1), gather.axis)->type; },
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
          [&](const Stored&) { return in.at(0)->type; },
          [&](const Composite& composite) {
            if (!std::ranges::equal(in, composite.body->inputs(), {}, &Node::type, &Node::type)) {
              refuse("its operands differ from its body's inputs");
            }
            return composite.body->outputs().at(0).value->type;
          },
      },
      node->op);
}

bool belongsTo(Value value, const Graph& graph) {
  return value && value->id < std::ssize(graph.nodes()) && graph.nodes()[value->id] == value;
}

void verifyNode(Value node, const Graph& graph, const std::vector<Expr>& dimensions) {
  for (Value operand : node->operands) {
    if (!belongsTo(operand, graph) || operand->id >= node->id) {
      refuse("an operand is not an earlier node of this graph");
    }
  }
  for (const std::vector<Expr>& exprs : {node->shape(), expressionsOf(node->op)}) {
    for (Expr expr : exprs) {
      for (Expr symbol : expr.symbols()) {
        if (std::ranges::count(dimensions, symbol) == 0) refuse("no input binds {}", symbol.name());
      }
    }
  }
  if (const TensorType type = derivedType(node); type != node->type) {
    refuse("its type is {}, and its operands give {}", toString(node->type), toString(type));
  }
}

}  // namespace

void verify(const Graph& graph) {
  const std::vector<Expr> dimensions = graph.dimensions();
  for (Value node : graph.nodes()) {
    try {
      verifyNode(node, graph, dimensions);
    } catch (const Error& error) {
      internalError(fmt::format("%{} = {}, from {}, is malformed: {}", node->id, toString(node->op),
                                toString(node->origin), error.what()));
    }
  }
  for (const Output& output : graph.outputs()) {
    expect(belongsTo(output.value, graph), "an output is not a node of its graph");
  }
}

}  // namespace salicon
