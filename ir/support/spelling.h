#pragma once

#include <string>
#include <string_view>
#include <vector>

// What messages need in order to tell the user what to type.
namespace salicon {

/// A further line for a refusal, "\n  did you mean 'batch'?", with the known name that `typed` is
/// most likely a slip for. Empty if none is near.
std::string didYouMean(std::string_view typed, const std::vector<std::string>& known);

/// The text as one word of a shell, in quotes if it needs them.
std::string shellWord(std::string_view text);

/// "--assume 'batch<=4'": a flag and its value, as a shell takes them.
std::string spellFlag(std::string_view flag, std::string_view value);

}  // namespace salicon
