#pragma once

#include <cuda.h>
#include <fmt/format.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace salicon::gpusim {

/// Unwinds to the driver call in progress, which prints the message and returns the code.
struct Error : std::runtime_error {
  Error(CUresult result, const std::string& message) : std::runtime_error(message), code(result) {}
  CUresult code;
};

template <typename... Arguments>
[[noreturn]] void fail(CUresult code, fmt::format_string<Arguments...> format,
                       Arguments&&... arguments) {
  throw Error(code, fmt::format(format, std::forward<Arguments>(arguments)...));
}

}  // namespace salicon::gpusim
