#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/support/diagnostic.h"

// What tells the user what to type.
namespace salicon {

/// The known name that `typed` is most likely a slip for, if one is near.
std::optional<std::string> nearestName(std::string_view typed,
                                       const std::vector<std::string>& known);

/// The text as one word of a shell, in quotes if it needs them.
std::string shellWord(std::string_view text);

/// "--dim batch=1 --assume 'batch<=4'": saliconc's flags, as a shell takes them.
std::string spellFlags(const std::vector<OptionValue>& values);

/// The message and then the fixes, on lines that begin with "did you mean", "try:" or "or:".
/// This is for text that reaches the user as it is. Code that passes a refusal on keeps the data.
std::string spellForCommandLine(const Diagnostic& diagnostic);

}  // namespace salicon
