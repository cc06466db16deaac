#include "backend/cuda/emit/identifiers.h"

#include <fmt/format.h>
#include <llvm/ADT/StringExtras.h>

#include "backend/cuda/emit/function_text.h"

namespace salicon::cuda {

Identifiers::Identifiers(const kernel::Kernel& kernel) {
  for (const kernel::Array& array : kernel.arrays) {
    if (array.space != kernel::Space::Global) taken_.insert(array.name);
  }
  kernel::forEachStatement(kernel.body, [&](const kernel::Statement& statement) {
    if (const auto* loop = statement.as<kernel::Loop>())
      taken_.insert(FunctionText::nameOf(loop->index));
    if (const auto* bind = statement.as<kernel::Bind>())
      taken_.insert(FunctionText::nameOf(bind->symbol));
  });
}

std::string Identifiers::add(std::string_view prefix, std::string_view name) {
  // Exporters' names are paths, which differ most at their ends.
  constexpr size_t kLongestName = 48;
  std::string base = fmt::format("{}_", prefix);
  for (const char letter : llvm::StringRef(name).take_back(kLongestName)) {
    if (llvm::isAlnum(letter)) {
      base += letter;
    } else if (base.back() != '_') {  // C++ reserves names with two underscores in a row.
      base += '_';
    }
  }
  if (base.back() == '_') base.pop_back();

  std::string identifier = base;
  for (int count = 2; !taken_.insert(identifier).second; ++count) {
    identifier = fmt::format("{}_{}", base, count);
  }
  return identifier;
}

}  // namespace salicon::cuda
