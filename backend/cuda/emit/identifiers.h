#pragma once

#include <set>
#include <string>
#include <string_view>

#include "ir/kernel/kernel.h"

namespace salicon::cuda {

/// Makes C++ identifiers of users' names, distinct from one another and from a kernel's locals.
class Identifiers {
 public:
  explicit Identifiers(const kernel::Kernel& kernel);

  /// "weights" and "fc1.bias" give `weights_fc1_bias`. The prefix is what keeps the result from
  /// being a keyword or a macro, so none of those may start with it and an underscore.
  std::string add(std::string_view prefix, std::string_view name);

 private:
  std::set<std::string> taken_;
};

}  // namespace salicon::cuda
