#pragma once

#include <fmt/format.h>

#include <string_view>
#include <utility>

#include "ir/support/diagnostic.h"

// All that saliconc writes to standard error, as text or as a JSON object a line.
namespace salicon {

enum class MessageFormat : uint8_t { Text, Json };

void setMessageFormat(MessageFormat format);
MessageFormat messageFormat();

void printError(const Diagnostic& diagnostic);

/// What a command has done, in lines that each end with a line break.
void printSummary(std::string_view text);

/// The text form of the graph after a pass.
void printGraph(std::string_view pass, std::string_view graph);

void printNote(std::string_view message);

template <typename First, typename... Rest>
void printNote(fmt::format_string<First, Rest...> format, First&& first, Rest&&... rest) {
  printNote(fmt::format(format, std::forward<First>(first), std::forward<Rest>(rest)...));
}

}  // namespace salicon
