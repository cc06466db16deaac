#pragma once

#include <optional>
#include <string>

#include "backend/package/library.h"

namespace salicon {

/// The symbols that the tables use for the library's two blobs.
inline constexpr std::string_view kWeightsSymbol = "saliconWeights";
inline constexpr std::string_view kFatbinSymbol = "saliconFatbin";

/// C that defines kSaliconPlan, as runtime/core/tables.h lays it out. The checksum is that of
/// external weights.
std::string generateTables(const Library& library, std::optional<uint64_t> weightsChecksum);

}  // namespace salicon
