#include "frontend/operators.h"

#include <map>

namespace salicon::frontend {

const Operator* findOperator(std::string_view name) {
  static const auto kTable = [] {
    std::map<std::string_view, Operator> table;
    for (auto family :
         {activationOperators, convolutionOperators, elementwiseOperators, generatorOperators,
          indexingOperators, matrixOperators, normalizationOperators, paddingOperators,
          poolingOperators, reductionOperators, resizeOperators, shapeOperators}) {
      for (const Operator& entry : family()) table.emplace(entry.name, entry);
    }
    return table;
  }();
  const auto found = kTable.find(name);
  return found == kTable.end() ? nullptr : &found->second;
}

}  // namespace salicon::frontend
