#include "tools/saliconc/console/messages.h"

#include <cstdio>
#include <nlohmann/json.hpp>

#include "ir/support/spelling.h"
#include "tools/options/text.h"

namespace salicon {
namespace {

using Json = nlohmann::ordered_json;

MessageFormat chosenFormat = MessageFormat::Text;

Json textOrNull(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json toJson(const Fix& fix) {
  Json options = Json::array();
  for (const auto& [option, value, key] : fix.options) {
    options.push_back({{"name", option}, {"key", textOrNull(key)}, {"value", textOrNull(value)}});
  }
  const char* separator = fix.advice.empty() || fix.note.empty() ? "" : "\n";
  return {{"options", options},
          {"advice", textOrNull(fix.advice + separator + fix.note)},
          {"nearest_name", textOrNull(fix.nearestName)}};
}

/// `text` is all of it as a terminal gets it. A failure to write has nowhere to be reported.
void printMessage(std::string_view severity, std::string_view code, const Diagnostic& about,
                  std::string_view text) {
  std::string line = printable(text);
  if (chosenFormat == MessageFormat::Json) {
    Json fixes = Json::array();
    for (const Fix& fix : about.fixes) fixes.push_back(toJson(fix));
    const Json object = {
        {"severity", severity},
        {"code", code},
        {"message", about.message},
        {"node", about.node ? Json{{"op", about.node->op}, {"name", about.node->name}} : Json()},
        {"fixes", fixes},
        {"text", line}};
    // A model's names need not be UTF-8.
    line = object.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n";
  }
  std::fputs(line.c_str(), stderr);
}

}  // namespace

void setMessageFormat(MessageFormat format) { chosenFormat = format; }

MessageFormat messageFormat() { return chosenFormat; }

void printError(const Diagnostic& diagnostic) {
  printMessage("error", toString(diagnostic.code), diagnostic,
               fmt::format("error: {}\n", spellForCommandLine(diagnostic)));
}

void printSummary(std::string_view text) {
  printMessage("note", "summary", {.message = std::string(text)}, text);
}

void printGraph(std::string_view pass, std::string_view graph) {
  const std::string text = fmt::format("// after {}\n{}\n", pass, graph);
  printMessage("note", "ir", {.message = text}, text);
}

void printNote(std::string_view message) {
  printMessage("note", "note", {.message = std::string(message)},
               fmt::format("note: {}\n", message));
}

}  // namespace salicon
