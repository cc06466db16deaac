#include "frontend/node/variables.h"

#include "ir/eval/evaluator.h"
#include "ir/graph/parameters.h"
#include "ir/support/error.h"

namespace salicon::frontend {

Value Variables::parameter(const std::string& name, const Tensor& tensor) {
  return b_.constant(Constant{.tensor = tensor,
                              .parameter = name,
                              .guards = canBeReplaced(tensor) ? guards_ : nullptr,
                              .scope = scope_});
}

Value Variables::define(const std::string& name, const Tensor& tensor) {
  if (!names_.contains(name)) return parameter(name, tensor);
  const Value variable = b_.variable(name, convert(tensor, computeType(tensor.dtype())));
  latest_[variable] = variable;
  return b_.cast(variable, tensor.dtype());
}

Value Variables::update(Value value, const std::function<Value(Value)>& next) {
  const auto entry = latest_.find(value->isMap(Opcode::Cast) ? value->operands[0] : value);
  if (entry == latest_.end()) return next(value);
  if (&b_.graph() != &graph_) {
    throw Error(ErrorCode::CannotTrain,
                "its running statistics cannot be kept from within a branch or a loop")
        .withOption({"mode", "eval"});
  }
  return entry->second = b_.cast(next(entry->second), entry->first->dtype());
}

void Variables::finish() {
  for (int position = 0; Value input : graph_.inputs()) {
    if (isVariable(input)) graph_.addOutput("", latest_.at(input), position);
    ++position;
  }
}

}  // namespace salicon::frontend
