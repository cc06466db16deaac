// A key has an index in JSON, and each library is named for the hash of its contents. A key holds
// the compiler's build, so no other release reads the index.
#include "tools/specialize/library_cache.h"

#include <fcntl.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/BLAKE3.h>
#include <llvm/Support/CachePruning.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/Path.h>
#include <llvm/TargetParser/Host.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "backend/toolchain/files.h"
#include "ir/support/error.h"

namespace salicon {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Interval, min, max)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SessionBounds, shapes, untied, data)

namespace {

namespace fs = std::filesystem;

/// LLVM prunes only files that start so.
constexpr std::string_view kPrefix = "llvmcache-";
constexpr uint64_t kMostCachedBytes = uint64_t{10} << 30;

std::string hashOf(llvm::StringRef bytes) {
  return llvm::toHex(llvm::BLAKE3::hash(llvm::arrayRefFromStringRef(bytes)), /*LowerCase=*/true);
}

/// Empty if it cannot be read.
std::string hashOfFile(const fs::path& path) {
  const auto file = llvm::MemoryBuffer::getFile(path.string(), /*IsText=*/false,
                                                /*RequiresNullTerminator=*/false);
  return file ? hashOf((*file)->getBuffer()) : "";
}

std::string nameOfLibrary(const fs::path& library) {
  return fmt::format("{}{}.so", kPrefix, hashOfFile(library));
}

/// What is in it is run, and holds the user's weights, so it must be the user's alone.
bool makePrivate(const fs::path& folder) {
  std::error_code ignored;
  fs::create_directories(folder.parent_path(), ignored);
  mkdir(folder.c_str(), S_IRWXU);
  struct stat status{};
  return lstat(folder.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
         status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0 &&
         access(folder.c_str(), W_OK) == 0;
}

fs::path folderOfLibraries() {
  if (const char* given = std::getenv("SALICON_LIBRARY_CACHE"); given && *given != '\0') {
    fs::path named = (fs::weakly_canonical(fs::absolute(given)) / "").parent_path();
    if (makePrivate(named)) return named;
    refuse(ErrorCode::FileAccess,
           "SALICON_LIBRARY_CACHE is {}, which is not a folder that only you can write to", given);
  }
  if (llvm::SmallString<128> caches; llvm::sys::path::cache_directory(caches)) {
    fs::path usual = fs::path(caches.c_str()) / "salicon/libraries";
    if (makePrivate(usual)) return usual;
  }
  // A container's home is often read-only.
  fs::path spare = fs::temp_directory_path() / fmt::format("salicon-libraries-{}", geteuid());
  if (makePrivate(spare)) return spare;
  throw Error(ErrorCode::FileAccess, "there is no folder for compiled libraries")
      .withAdvice("name one in SALICON_LIBRARY_CACHE");
}

}  // namespace

std::string cacheKeyOf(const std::vector<std::string>& texts, const std::vector<fs::path>& files) {
  const fs::path compiler = "/proc/self/exe";
  std::string all = fmt::format("{} {} {}", fs::file_size(compiler),
                                fs::last_write_time(compiler).time_since_epoch().count(),
                                llvm::sys::getHostCPUName().str());
  for (const std::string& text : texts) all += fmt::format(" {}:{}", text.size(), text);
  for (const fs::path& file : files) all += " " + hashOfFile(file);
  return hashOf(all);
}

LibraryCache::LibraryCache(const std::string& key)
    : folder_(folderOfLibraries()), index_(folder_ / fmt::format("{}{}.json", kPrefix, key)) {
  const fs::path lock = fs::path(index_).replace_extension(".lock");
  lock_ = open(lock.c_str(), O_CREAT | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR);
  futimens(lock_, nullptr);
  flock(lock_, LOCK_EX);
  try {
    for (const auto& item : nlohmann::json::parse(fs::exists(index_) ? readFile(index_) : "[]")) {
      const std::string name = item.at("library");
      items_.push_back({item.at("bounds"), name.empty() ? fs::path() : folder_ / name});
    }
  } catch (const nlohmann::json::exception&) {
    items_.clear();
  }
}

LibraryCache::~LibraryCache() { close(lock_); }

bool LibraryCache::use(const Item& item) const {
  // Pruning goes by the time of the last access, which a file system need not keep by itself.
  constexpr timespec kAccessedNow[] = {{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_OMIT}};
  for (const fs::path& path : {index_, item.library})
    utimensat(AT_FDCWD, path.c_str(), kAccessedNow, 0);
  return item.library.filename() == nameOfLibrary(item.library);
}

fs::path LibraryCache::add(const SessionBounds& bounds, const fs::path& library) {
  llvm::CachePruningPolicy policy;
  policy.MaxSizeBytes = kMostCachedBytes;
  policy.MaxSizePercentageOfAvailableSpace = 0;
  llvm::pruneCache(folder_.string(), policy);

  StagedFiles files;
  fs::path kept = library.empty() ? library : folder_ / nameOfLibrary(library);
  if (!kept.empty()) {
    // The folder may be one that others can read.
    fs::permissions(library, fs::perms::owner_all);
    const fs::path staged = files.stage(kept);
    fs::permissions(staged, fs::perms::owner_all);
    fs::copy_file(library, staged, fs::copy_options::overwrite_existing);
  }
  const auto same = std::ranges::find(items_, bounds, &Item::bounds);
  (same == items_.end() ? items_.emplace_back() : *same) = {bounds, kept};
  nlohmann::json index = nlohmann::json::array();
  for (const Item& item : items_)
    index.push_back({{"bounds", item.bounds}, {"library", item.library.filename().string()}});
  writeFile(files.stage(index_),
            index.dump(-1, ' ', /*ensure_ascii=*/false, nlohmann::json::error_handler_t::replace));
  files.commit();
  return kept;
}

}  // namespace salicon
