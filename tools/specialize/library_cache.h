#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "tools/specialize/bounds.h"

namespace salicon {

/// A hash of these texts, of the files' contents, and of this build of the compiler.
std::string cacheKeyOf(const std::vector<std::string>& texts,
                       const std::vector<std::filesystem::path>& files);

/// What has been compiled under one key, by any process of this user. It holds the key's lock, so
/// that two processes do not compile the same. What is damaged or pruned only costs time.
class LibraryCache {
 public:
  struct Item {
    SessionBounds bounds;
    /// Empty if the compiler has refused the bounds.
    std::filesystem::path library;
  };

  explicit LibraryCache(const std::string& key);
  LibraryCache(const LibraryCache&) = delete;
  LibraryCache& operator=(const LibraryCache&) = delete;
  ~LibraryCache();

  /// The oldest first.
  const std::vector<Item>& items() const { return items_; }

  /// Whether its library is still there, as it was written. It is then kept for another week.
  bool use(const Item& item) const;

  /// Takes a copy of the library, if there is one, and returns the copy's path.
  std::filesystem::path add(const SessionBounds& bounds, const std::filesystem::path& library);

 private:
  std::filesystem::path folder_;
  std::filesystem::path index_;
  int lock_ = -1;
  std::vector<Item> items_;
};

}  // namespace salicon
