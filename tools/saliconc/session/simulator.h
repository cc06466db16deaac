#pragma once

#include <string>

namespace salicon {

/// The stand-in CUDA driver that was built with this saliconc. It stays loaded once it is opened.
class Simulator {
 public:
  /// Throws Error if it was not built.
  Simulator();

  static bool isBuilt();
  /// Whether it is what a library gets by asking for the real driver, as under LD_LIBRARY_PATH.
  static bool standsInForDriver();

  const std::string& path() const { return path_; }
  std::string countersJson() const;
  void resetCounters() const;

 private:
  std::string path_;
  void* library_ = nullptr;
};

}  // namespace salicon
