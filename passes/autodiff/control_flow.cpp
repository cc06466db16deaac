// Gradients through If. The branch that was taken is computed again.
#include "passes/autodiff/sweep.h"

namespace salicon::gradients {

void Sweep::throughIf(Value node, const Values& seeds) {
  const If& op = *node->as<If>();
  std::vector<bool> varying;
  Values targets;
  for (Value operand : node->operands) {
    varying.push_back(varying_.contains(operand) && isFloat(operand->dtype()));
    if (varying.back()) targets.push_back(operand);
  }

  const auto back = [&](const Graph& body) {
    Sweep sweep(b_, body, node->operands, varying);
    sweep.run(seeds);
    Values results;
    for (size_t i = 0; i < varying.size(); ++i) {
      if (varying[i]) results.push_back(orZeros(sweep.takeInput(i), node->operands[i]->type));
    }
    return results;
  };
  const Values results =
      b_.branch(op.condition, [&] { return back(*op.ifTrue); }, [&] { return back(*op.ifFalse); });
  for (size_t i = 0; i < targets.size(); ++i) add(targets[i], results[i]);
}

}  // namespace salicon::gradients
