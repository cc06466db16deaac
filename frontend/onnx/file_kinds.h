#pragma once

#include <optional>
#include <string_view>

// Each answer completes "FILE is not a model: ", and may have further lines of advice.
namespace salicon::frontend {

/// Whether a download left a pointer or a web page in the file's place. No file of numbers begins
/// as these do.
std::optional<std::string_view> describeFailedDownload(std::string_view contents);

/// Those, and the other kinds of file that people mistake for a model or a tensor.
std::optional<std::string_view> describeOtherKind(std::string_view contents);

}  // namespace salicon::frontend
