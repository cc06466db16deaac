#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace salicon {

/// The section that holds a library's text about itself. It is not loaded into memory.
inline constexpr std::string_view kDescriptionSection = ".salicon_description";

/// The same for what `saliconc repack` needs.
inline constexpr std::string_view kRecipesSection = ".salicon_recipes";

/// The text, read from the file so that a library for any machine gives it. Nothing if the file is
/// not an ELF file. Throws Error if it is one without the section.
std::optional<std::string> readDescription(const std::filesystem::path& path);

/// Throws Error for an ELF file that lacks bytes which would be mapped. Loading it would end the
/// process with SIGBUS.
void refuseIfCutShort(const std::filesystem::path& path);

}  // namespace salicon
