#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "tools/saliconc/flags/flag_table.h"

namespace salicon {

/// The flags of the table that were given, by name.
using GivenFlags = std::map<std::string_view, FlagTexts>;

struct CompileFlags {
  std::string model;
  /// The library's flags, and those of its first entry.
  GivenFlags given;
  /// Each `--entry`, with the flags of its own that follow it.
  std::vector<GivenFlags> entries;
};

/// Empty if it was not given.
FlagTexts textsOf(const GivenFlags& given, std::string_view flag);

/// Every entry of the result names its model. Throws a usage error for a flag that is malformed,
/// and Error for a file that cannot be read.
CompileOptions parseCompileOptions(const CompileFlags& flags);

/// The models, their external data, and the files that flags name.
std::vector<std::filesystem::path> filesReadFor(const CompileFlags& flags,
                                                const CompileOptions& options);

}  // namespace salicon
