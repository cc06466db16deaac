#include "frontend/onnx/text_forms.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>
#include <google/protobuf/util/json_util.h>
#include <llvm/ADT/ArrayRef.h>
#include <llvm/Support/ConvertUTF.h>
#include <onnx/defs/parser.h>

#include <algorithm>

#include "ir/support/error.h"

namespace salicon::frontend {
namespace {

namespace protobuf = google::protobuf;

constexpr std::string_view kSpaces = " \t\r\n";

std::string toUtf8(std::string_view contents) {
  if (contents.starts_with("\xEF\xBB\xBF")) return std::string(contents.substr(3));
  if (!contents.starts_with("\xFF\xFE") && !contents.starts_with("\xFE\xFF")) {
    return std::string(contents);
  }
  std::string text;
  if (contents.size() % 2 != 0 ||
      !llvm::convertUTF16ToUTF8String(llvm::ArrayRef(contents.data(), contents.size()), text)) {
    throw Error(ErrorCode::InvalidFile, "it is UTF-16 that cannot be read")
        .withAdvice("save it as UTF-8");
  }
  return text;
}

std::string_view afterComments(std::string_view text) {
  for (;;) {
    text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
    if (!text.starts_with('#')) return text;
    text.remove_prefix(std::min(text.find('\n'), text.size()));
  }
}

/// A parser's message may quote a line of any length.
[[noreturn]] void refuseText(std::string_view form, std::string_view problem) {
  constexpr size_t kMostLetters = 160;
  constexpr int kMostLines = 4;
  std::string lines;
  for (int count = 0; count < kMostLines && !problem.empty(); ++count) {
    const std::string_view line = problem.substr(0, problem.find('\n'));
    problem.remove_prefix(std::min(line.size() + 1, problem.size()));
    lines += fmt::format("\n  {}{}", line.substr(0, std::min(line.find('\r'), kMostLetters)),
                         line.size() > kMostLetters ? "..." : "");
  }
  refuse("it is not valid {}{}", form, lines);
}

/// ONNX's parser recurses at each bracket, and has no limit of its own.
void requireShallow(std::string_view text) {
  int depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '#') {
      at = std::min(text.find('\n', at), text.size());
    } else if (text[at] == '"') {
      for (++at; at < text.size() && text[at] != '"'; ++at) at += text[at] == '\\' ? 1 : 0;
    } else if (std::string_view("({[<").find(text[at]) != std::string_view::npos) {
      if (++depth > deepestMessage()) refuseNesting();
    } else if (std::string_view(")}]>").find(text[at]) != std::string_view::npos) {
      if (!text.substr(0, at + 1).ends_with("=>")) depth = std::max(depth - 1, 0);
    }
  }
}

class FirstError : public protobuf::io::ErrorCollector {
 public:
#if GOOGLE_PROTOBUF_VERSION < 4022000
  void AddError(int line, int column, const std::string& message) override {
#else
  void RecordError(int line, int column, absl::string_view message) override {
#endif
    if (!text.empty()) return;
    text = fmt::format("line {}, column {}: {}", line + 1, column + 1, std::string(message));
  }

  std::string text;
};

/// The text format begins with a field's name, and then a colon or a brace.
bool beginsWithField(std::string_view text) {
  const size_t end = std::min(text.find_first_of(":{"), text.size());
  const std::string name(text.substr(0, std::min(end, text.find_first_of(kSpaces))));
  return text.find_first_not_of(kSpaces, name.size()) == end &&
         onnx::ModelProto::descriptor()->FindFieldByName(name) != nullptr;
}

onnx::ModelProto parseTextFormat(const std::string& text) {
  FirstError error;
  protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.SetRecursionLimit(deepestMessage());
  onnx::ModelProto model;
  if (!parser.ParseFromString(text, &model)) refuseText("protobuf text", error.text);
  return model;
}

onnx::ModelProto parseJson(const std::string& text) {
  if (text.find("\"graph\"") == std::string::npos) {
    refuse("it is JSON with no graph, such as a model's configuration");
  }
  onnx::ModelProto model;
  const auto status = protobuf::util::JsonStringToMessage(text, &model);
  if (!status.ok()) refuseText("JSON for a model", std::string(status.message()));
  return model;
}

}  // namespace

onnx::ModelProto parseOnnxSyntax(const std::string& text) {
  requireShallow(text);
  onnx::ModelProto model;
  std::string problem;
  try {
    const auto status = onnx::OnnxParser::Parse(model, text.c_str());
    if (status.IsOK()) return model;
    problem = status.ErrorMessage();
  } catch (const std::exception& error) {  // The parser throws on a number that is out of range.
    problem = fmt::format("a number is malformed or out of range ({})", error.what());
  }
  refuseText("ONNX text", problem);
}

std::optional<onnx::ModelProto> parseTextForm(std::string_view contents) {
  const std::string text = toUtf8(contents);
  if (text.find('\0') != std::string::npos) return std::nullopt;
  const std::string_view start = afterComments(text);
  if (start.starts_with('{')) return parseJson(text);
  if (beginsWithField(start)) return parseTextFormat(text);
  if (start.starts_with('<') || start.find("=>") != std::string::npos) return parseOnnxSyntax(text);
  return std::nullopt;
}

}  // namespace salicon::frontend
