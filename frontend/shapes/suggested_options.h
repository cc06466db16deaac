#pragma once

#include <algorithm>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/support/diagnostic.h"

namespace salicon::frontend {

/// The options of one fix: each value once, in the order that they were added.
struct SuggestedOptions {
  void add(OptionValue value) {
    if (std::ranges::count(values, value) == 0) values.push_back(std::move(value));
  }
  bool has(std::string_view option) const {
    return std::ranges::count(values, option, &OptionValue::option) > 0;
  }
  bool empty() const { return values.empty(); }

  std::vector<OptionValue> values;
};

}  // namespace salicon::frontend
