#pragma once

#include <optional>
#include <string>

#include "backend/package/library.h"

namespace salicon {

/// The symbols that the tables use for the weights, and for the kernels of each plan.
inline constexpr std::string_view kWeightsSymbol = "saliconWeights";
std::string fatbinSymbol(size_t plan);

/// C that defines kSaliconLibrary, as runtime/core/tables.h lays it out. The checksum is that of
/// external weights.
std::string generateTables(const Library& library, std::optional<uint64_t> weightsChecksum);

}  // namespace salicon
