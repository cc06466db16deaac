#include "ir/graph/text/provenance.h"

#include "ir/graph/parameters.h"
#include "ir/graph/text/text.h"
#include "ir/support/digest.h"

namespace salicon {

std::string provenanceOf(Value value) {
  if (!value->isReplaceable) return "";
  const auto digestOfConstant = [](Value node) {
    const auto* constant = node->as<Constant>();
    return constant ? std::to_string(digestOf(constant->tensor.view())) : "";
  };
  return toString(graphOf(RecipeRecorder().record(value)),
                  {.mostElements = 0, .comment = digestOfConstant});
}

}  // namespace salicon
