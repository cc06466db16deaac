#include "frontend/keep_fp32.h"

#include <set>

#include "frontend/glob.h"
#include "ir/error.h"
#include "ir/rewrite.h"

namespace salicon::frontend {

Graph keepInFp32(const Graph& graph, const std::vector<std::string>& patterns) {
  std::set<std::string> unmatched(patterns.begin(), patterns.end());
  // Not a `rewrite`, which would merge initializers that are equal now and are to be trained.
  const auto mark = [&](const Graph& body) {
    Graph result;
    ValueMap<Value> twins(body);
    for (Value node : body.nodes()) {
      Origin origin = node->origin;
      for (const std::string& pattern : patterns) {
        if (node->as<Input>() || node->as<Constant>() || !matchGlob(pattern, origin.name)) continue;
        origin.keepsFp32 = true;
        unmatched.erase(pattern);
      }
      std::vector<Value> operands = node->operands;
      for (Value& operand : operands) operand = twins[operand];
      twins[node] = result.append(node->op, std::move(operands), node->type, std::move(origin));
    }
    for (const Requirement& requirement : body.requirements()) result.addRequirement(requirement);
    for (const auto& [name, value, replaces] : body.outputs()) {
      result.addOutput(name, twins[value], replaces);
    }
    return result;
  };
  Graph marked = applyEverywhere(graph, mark);
  if (unmatched.empty()) return marked;
  refuse(
      "--keep-fp32 '{}' matches no node\n"
      "  a node that has no name goes by its first output's\n"
      "  try: saliconc verify, which names the nodes to keep",
      *unmatched.begin());
}

}  // namespace salicon::frontend
