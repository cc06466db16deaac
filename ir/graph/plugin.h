#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

// Custom operators, whose kernels are the user's own C or CUDA. See runtime/plugin.h.
namespace salicon {

struct PluginFile {
  std::string path;
  /// Of its text once preprocessed.
  uint64_t digest = 0;
  /// Whether it was read as CUDA, for which it may declare other things than for the CPU.
  bool isCuda = false;
  bool operator==(const PluginFile&) const = default;
};

struct Plugin {
  /// The arguments of one SALICON_OPERATOR.
  struct Declaration {
    std::string kernel;
    std::string text;
  };

  PluginFile file;
  std::vector<Declaration> declarations;
  /// The file itself, and all that it includes.
  std::vector<std::filesystem::path> filesRead;
};

/// The value of one of a node's attributes. A single number is a list of one.
struct CustomAttribute {
  std::vector<int64_t> integers;
  std::vector<double> reals;
  std::string text;
  bool operator==(const CustomAttribute&) const = default;
};

}  // namespace salicon
