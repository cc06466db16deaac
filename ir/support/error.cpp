#include "ir/support/error.h"

namespace salicon {

void internalError(std::string_view what, std::source_location where) {
  std::string_view file = where.file_name();
  file.remove_prefix(file.rfind('/') + 1);
  throw std::logic_error(fmt::format("{} ({}:{})", what, file, where.line()));
}

}  // namespace salicon
