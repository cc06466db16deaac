#include "ir/printer.h"

#include <fmt/ranges.h>

#include "ir/overloaded.h"

namespace salicon {
namespace {

std::string constantToString(const Tensor& tensor) {
  constexpr int64_t kMostShown = 8;
  if (tensor.size() > kMostShown) return "constant";
  std::vector<std::string> elements;
  elements.reserve(tensor.size());
  for (int64_t i = 0; i < tensor.size(); ++i) elements.push_back(toString(tensor.at(i)));
  return fmt::format("constant[{}]", fmt::join(elements, ", "));
}

std::string compositeToString(const CompositeKind& kind) {
  return std::visit(
      Overloaded{
          [](const Convolution& conv) {
            return fmt::format("convolution[strides {}, groups {}]", fmt::join(conv.strides, " "),
                               conv.groups);
          },
          [](const Softmax& softmax) {
            return fmt::format("{}softmax[axis {}]", softmax.logarithm ? "log_" : "", softmax.axis);
          },
          [](const Normalization& norm) {
            return fmt::format("{}normalization[axes {}]", norm.centred ? "" : "rms_",
                               fmt::join(norm.axes, " "));
          },
          [](const Gelu& gelu) {
            return fmt::format("gelu[{}]", gelu.approximate ? "tanh" : "erf");
          },
          [](const Attention& attention) {
            return fmt::format("attention[scale {:.4}]", attention.scale);
          },
          [](const Transform& transform) {
            Axes axes;
            for (const Transform::Factor& factor : transform.factors) axes.push_back(factor.axis);
            return fmt::format("transform[axes {}]", fmt::join(axes, " "));
          },
          [](const Sort& sort) {
            return fmt::format("sort[axis {}{}]", sort.axis, sort.descending ? ", descending" : "");
          },
      },
      kind);
}

std::string indented(const std::string& lines) {
  std::string text;
  for (char letter : lines) {
    if (text.empty() || text.back() == '\n') text += "  ";
    text += letter;
  }
  return text;
}

}  // namespace

std::string toString(const Op& op) {
  return std::visit(
      Overloaded{
          [](const Input& input) { return fmt::format("input[{}]", input.name); },
          [](const Constant& constant) { return constantToString(constant.tensor); },
          [](const Iota& iota) {
            return fmt::format("iota[from {}, step {}]", toString(iota.start), toString(iota.step));
          },
          [](const Map& map) { return std::string(infoOf(map.opcode).name); },
          [](const View& view) { return toString(view.step); },
          [](const Concat& concat) { return fmt::format("concat[axis {}]", concat.axis); },
          [](const Gather& gather) { return fmt::format("gather[axis {}]", gather.axis); },
          [](const Scatter& scatter) {
            return fmt::format("scatter[{}, axis {}]",
                               scatter.combiner ? infoOf(*scatter.combiner).name : "replace",
                               scatter.axis);
          },
          [](const Scan& scan) {
            return fmt::format("scan[{}, axis {}]", infoOf(scan.combiner).name, scan.axis);
          },
          [](const BindDim& bind) { return fmt::format("bind_dim[{}]", bind.symbol.name()); },
          [](const If& branch) { return fmt::format("if[{}]", toString(branch.condition)); },
          [](const Loop& loop) {
            return fmt::format(
                "loop[{} < {}{}]", loop.index.name(), toString(loop.turns),
                loop.condition ? fmt::format(", while input {}", *loop.condition) : "");
          },
          [](const Result& result) { return fmt::format("result[{}]", result.index); },
          [](const Check&) { return std::string("check"); },
          [](const Reduce& reduce) {
            return fmt::format("reduce[{}, axes {}]", infoOf(reduce.combiner).name,
                               fmt::join(reduce.axes, " "));
          },
          [](const Contract& contract) {
            return fmt::format("contract[{}, {}, in {}]", fmt::join(contract.lhs, " "),
                               fmt::join(contract.rhs, " "), toString(contract.factor));
          },
          [](const Stored&) { return std::string("stored"); },
          [](const Composite& composite) { return compositeToString(composite.kind); },
      },
      op);
}

std::string toString(const Graph& graph) {
  std::string text;
  for (Value node : graph.nodes()) {
    text += fmt::format("%{} = {}", node->id, toString(node->op));
    for (size_t i = 0; i < node->operands.size(); ++i) {
      text += fmt::format("{} %{}", i == 0 ? "" : ",", node->operands[i]->id);
    }
    const std::vector<const Graph*> bodies = bodiesOf(node->op);
    for (const Graph* body : bodies) text += " {\n" + indented(toString(*body)) + "}";
    text += bodies.empty() ? fmt::format(" : {}\n", toString(node->type)) : "\n";
  }
  for (const Requirement& requirement : graph.requirements()) {
    text += fmt::format("require {}\n", toString(requirement.condition));
  }
  for (const Output& output : graph.outputs()) {
    text += fmt::format("output[{}] %{}", output.name, output.value->id);
    if (output.replaces) text += fmt::format(" replaces %{}", graph.inputs()[*output.replaces]->id);
    text += '\n';
  }
  return text;
}

}  // namespace salicon
