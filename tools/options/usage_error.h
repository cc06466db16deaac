#pragma once

#include "ir/support/error.h"

namespace salicon {

/// Refuses options that are wrong whatever the model and the machine.
template <typename... Arguments>
[[noreturn]] void refuseUsage(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  refuse(ErrorCode::Usage, format, std::forward<Arguments>(arguments)...);
}

}  // namespace salicon
