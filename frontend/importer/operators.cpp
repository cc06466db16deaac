#include "frontend/importer/operators.h"

#include <array>
#include <map>

#include "frontend/importer/operator_list.h"
#include "frontend/ops/microsoft/operators.h"
#include "frontend/ops/ml/operators.h"
#include "frontend/ops/standard/operators.h"

namespace salicon::frontend {
namespace {

// clang-format off
constexpr std::array kOtherDomains{
    featureOperators,
    groupQueryAttentionOperators,
    linearModelOperators,
    microsoftAttentionOperators,
    microsoftDiffusionOperators,
    microsoftFusedOperators,
    microsoftLayerOperators,
    microsoftMatrixOperators,
    microsoftExpertOperators,
    microsoftQuantizationOperators,
    microsoftRecurrentOperators,
    treeOperators,
};
// clang-format on

const std::map<std::string_view, Operator>& table() {
  static const auto kTable = [] {
    std::map<std::string_view, Operator> entries;
    const auto add = [&](const Operators& section) {
      for (const Operator& entry : section) {
        const bool isNew = entries.emplace(entry.name, entry).second;
        expect(isNew, "an operator has two importers");
      }
    };
    add(standardOperators());
    for (const auto family : kOtherDomains) add(family());
    return entries;
  }();
  return kTable;
}

}  // namespace

const Operator* findOperator(std::string_view name) {
  const auto found = table().find(name);
  return found == table().end() ? nullptr : &found->second;
}

std::map<std::string_view, std::string_view> listOperators() {
  std::map<std::string_view, std::string_view> list;
  for (const auto& [name, entry] : table()) list.emplace(name, entry.limits);
  return list;
}

}  // namespace salicon::frontend
