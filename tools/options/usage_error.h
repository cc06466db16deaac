#pragma once

#include "ir/support/error.h"

namespace salicon {

/// A command line that is wrong whatever the model and the machine.
class UsageError : public Error {
 public:
  using Error::Error;
};

template <typename... Arguments>
[[noreturn]] void refuseUsage(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw UsageError(fmt::format(format, std::forward<Arguments>(arguments)...));
}

}  // namespace salicon
