#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace salicon {

/// What `build` returns, which must follow from the parts of `key`. It is kept for later processes,
/// which may run at the same time. A cache that is damaged or cannot be written only costs time.
std::string cached(const std::vector<std::string_view>& key,
                   const std::function<std::string()>& build);

}  // namespace salicon
