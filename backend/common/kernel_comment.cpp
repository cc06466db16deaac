#include "backend/common/kernel_comment.h"

#include <fmt/ranges.h>

#include "backend/common/matmul.h"
#include "ir/plan/work.h"

namespace salicon {
namespace {

std::string describeShape(const Shape& shape) {
  std::vector<std::string> extents;
  extents.reserve(shape.size());
  for (Expr extent : shape) extents.push_back(toString(extent));
  return fmt::format("[{}]", fmt::join(extents, ", "));
}

std::string describeMatmul(const Matmul& matmul) {
  Shape lhs{matmul.m(), matmul.k()};
  Shape rhs{matmul.k(), matmul.n()};
  if (matmul.batches() != 1) {
    for (Shape* shape : {&lhs, &rhs}) shape->insert(shape->begin(), matmul.batches());
  }
  return fmt::format("{} {} x {}", toString(matmul.operandType()), describeShape(lhs),
                     describeShape(rhs));
}

/// The sources and the results, in the types that they have in memory.
std::string describeArguments(const Plan& plan, const Launch& launch) {
  auto argument = launch.arguments.begin();
  const auto describe = [&](const std::vector<Value>& values) {
    std::vector<std::string> types;
    types.reserve(values.size());
    for (Value value : values) {
      const DType dtype = plan.buffers[(argument++)->buffer].type.dtype;
      types.push_back(fmt::format("{} {}", toString(dtype), describeShape(value->shape())));
    }
    return fmt::format("{}", fmt::join(types, ", "));
  };
  const std::string sources = describe(launch.group.sources);
  return (sources.empty() ? "" : sources + " -> ") + describe(launch.group.results);
}

}  // namespace

std::string kernelComment(const Plan& plan, const Launch& launch, std::string_view configuration) {
  const Value anchor = launch.group.anchor;
  std::string text = describeNodes(launch.group);
  if (!text.empty()) text += ": ";
  text += anchor && anchor->as<Contract>() ? describeMatmul(Matmul(anchor))
                                           : describeArguments(plan, launch);
  if (!configuration.empty()) text += fmt::format(", {}", configuration);
  // The full stop keeps a backslash, or its trigraph, from joining the next line to this one.
  const std::string quoted = fmt::format("{:?}", text);
  return fmt::format("// {}.\n", quoted.substr(1, quoted.size() - 2));
}

}  // namespace salicon
