#include "ir/support/digest.h"

#include <llvm/ADT/StringRef.h>
#include <llvm/Support/xxhash.h>

namespace salicon {

uint64_t digestOf(std::string_view bytes) { return llvm::xxh3_64bits(llvm::StringRef(bytes)); }

}  // namespace salicon
