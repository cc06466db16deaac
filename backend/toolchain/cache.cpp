// An entry is a file that is named for the hash of its key. It holds the hash of its contents, and
// then those.
#include "backend/toolchain/cache.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/CachePruning.h>
#include <llvm/Support/Path.h>
#include <llvm/Support/SHA256.h>

#include <cstdlib>
#include <optional>

#include "backend/toolchain/files.h"
#include "ir/support/error.h"

namespace salicon {
namespace {

namespace fs = std::filesystem;

constexpr size_t kHashLetters = 64;
constexpr uint64_t kMostBytes = uint64_t{1} << 30;

std::string hashOf(const std::vector<std::string_view>& parts) {
  llvm::SHA256 hash;
  for (const std::string_view part : parts) {
    hash.update(std::to_string(part.size()) + ":");
    hash.update(llvm::StringRef(part));
  }
  return llvm::toHex(hash.final(), /*LowerCase=*/true);
}

std::optional<fs::path> cacheFolder() {
  if (const char* given = std::getenv("SALICON_KERNEL_CACHE")) {
    return *given != '\0' ? std::optional<fs::path>(given) : std::nullopt;
  }
  llvm::SmallString<128> caches;
  if (!llvm::sys::path::cache_directory(caches)) return std::nullopt;
  return fs::path(caches.c_str()) / "salicon/kernels";
}

std::optional<std::string> readEntry(const fs::path& path) {
  try {
    const std::string entry = readFile(path);
    std::string contents = entry.substr(std::min(kHashLetters, entry.size()));
    if (!entry.starts_with(hashOf({contents}))) return std::nullopt;
    return contents;
  } catch (const Error&) {
    return std::nullopt;
  }
}

void writeEntry(const fs::path& path, const std::string& contents) {
  try {
    StagedFiles files;
    writeFile(files.stage(path), hashOf({contents}) + contents);
    files.commit();
  } catch (const Error&) {
    return;
  }
  llvm::CachePruningPolicy policy;
  policy.MaxSizeBytes = kMostBytes;
  policy.MaxSizePercentageOfAvailableSpace = 0;
  llvm::pruneCache(path.parent_path().string(), policy);
}

}  // namespace

std::string cached(const std::vector<std::string_view>& key,
                   const std::function<std::string()>& build) {
  const std::optional<fs::path> folder = cacheFolder();
  if (!folder) return build();
  // Only files with this prefix are pruned.
  const fs::path path = *folder / ("llvmcache-" + hashOf(key));
  if (std::optional<std::string> contents = readEntry(path)) return std::move(*contents);
  std::string contents = build();
  writeEntry(path, contents);
  return contents;
}

}  // namespace salicon
