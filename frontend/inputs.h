#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "frontend/import.h"
#include "ir/builder.h"

namespace salicon::frontend {

/// An extent as a model declares it: a size, a name, or neither.
struct DeclaredExtent {
  std::optional<int64_t> size;
  std::string name;
};

struct DeclaredInput {
  std::string name;
  DType dtype = DType::F32;
  /// Absent if not even the rank is declared.
  std::optional<std::vector<DeclaredExtent>> shape;
};

/// Builds each input with the shape that the options give it, or as a constant if they freeze it.
/// Refuses options that do not fit the model, and open dimensions, with the flags that bound them.
std::map<std::string, Value> buildInputs(const std::vector<DeclaredInput>& inputs,
                                         const ImportOptions& options, Builder& builder);

}  // namespace salicon::frontend
