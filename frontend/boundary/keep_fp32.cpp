#include "frontend/boundary/keep_fp32.h"

#include <set>

#include "frontend/boundary/glob.h"
#include "ir/graph/rewrite.h"
#include "ir/support/error.h"

namespace salicon::frontend {

void keepInFp32(const std::vector<Graph*>& graphs, const std::vector<std::string>& patterns) {
  if (patterns.empty()) return;
  std::set<std::string> unmatched(patterns.begin(), patterns.end());
  const auto mark = [&](Value node, Op& /*op*/, Attributes& attributes) {
    if (node->as<Input>() || node->as<Constant>()) return;
    for (const std::string& pattern : patterns) {
      if (!matchGlob(pattern, attributes.origin.name)) continue;
      attributes.keepsFp32 = true;
      unmatched.erase(pattern);
    }
  };
  // Not a `rewrite`, which would merge initializers that are equal now and are to be trained.
  for (Graph* graph : graphs)
    *graph = applyEverywhere(*graph, [&](const Graph& body) { return copyOf(body, mark); });
  if (unmatched.empty()) return;
  throw Error(
      ErrorCode::OptionMismatch,
      "--keep-fp32 '{}' matches no node\n  a node that has no name goes by its first output's",
      *unmatched.begin())
      .withAdvice("saliconc verify, which names the nodes to keep");
}

}  // namespace salicon::frontend
