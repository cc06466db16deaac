#include "ir/support/error.h"

#include <filesystem>
#include <new>

#include "ir/support/spelling.h"

namespace salicon {

// Out of line, since nearly every file of the compiler throws one.
Error::Error(Diagnostic given) : diagnostic(std::move(given)) {}
Error::Error(const Error& other) = default;
Error::Error(Error&& other) noexcept = default;
Error::~Error() = default;

Error Error::withAdvice(std::string advice) && {
  if (!advice.empty()) diagnostic.fixes.push_back({.advice = std::move(advice)});
  return std::move(*this);
}

Error Error::withOption(OptionValue value, std::string advice) && {
  diagnostic.fixes.push_back({{std::move(value)}, std::move(advice)});
  return std::move(*this);
}

Error Error::withFixes(std::vector<Fix> fixes) && {
  for (Fix& fix : fixes) diagnostic.fixes.push_back(std::move(fix));
  return std::move(*this);
}

Error Error::withNearestName(std::string_view typed, const std::vector<std::string>& known) && {
  if (const auto name = nearestName(typed, known))
    diagnostic.fixes.push_back({.nearestName = *name});
  return std::move(*this);
}

Error Error::withNode(std::string op, std::string name) && {
  if (!op.empty()) diagnostic.node = {std::move(op), std::move(name)};
  return std::move(*this);
}

void Error::addContext(std::string_view context, ErrorCode code) {
  diagnostic.message.insert(0, context);
  if (diagnostic.code == ErrorCode::ModelRefused) diagnostic.code = code;
}

void internalError(std::string_view what, std::source_location where) {
  std::string_view file = where.file_name();
  file.remove_prefix(file.rfind('/') + 1);
  throw std::logic_error(fmt::format("{} ({}:{})", what, file, where.line()));
}

Diagnostic diagnose(const std::exception& exception) {
  if (const auto* error = dynamic_cast<const Error*>(&exception)) return error->diagnostic;
  if (dynamic_cast<const std::filesystem::filesystem_error*>(&exception)) {
    return {ErrorCode::FileAccess, exception.what()};
  }
  if (dynamic_cast<const std::bad_alloc*>(&exception)) {
    return {ErrorCode::OutOfMemory, "saliconc ran out of memory"};
  }
  return {ErrorCode::Internal, fmt::format("{}\n  this is a bug in saliconc", exception.what())};
}

}  // namespace salicon
