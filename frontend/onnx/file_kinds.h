#pragma once

#include <optional>
#include <string_view>

#include "ir/support/error.h"

namespace salicon::frontend {

/// What a file is instead of what it was taken for.
struct OtherKind {
  /// Completes "FILE is not a model: ".
  std::string_view explanation;
  std::string_view advice;

  /// The refusal, whose message begins with `context`.
  Error error(std::string_view context = "") const {
    return Error(ErrorCode::InvalidFile, "{}{}", context, explanation)
        .withAdvice(std::string(advice));
  }
};

/// Whether a download left a pointer or a web page in the file's place. No file of numbers begins
/// as these do.
std::optional<OtherKind> describeFailedDownload(std::string_view contents);

/// Those, and the other kinds of file that people mistake for a model or a tensor.
std::optional<OtherKind> describeOtherKind(std::string_view contents);

}  // namespace salicon::frontend
