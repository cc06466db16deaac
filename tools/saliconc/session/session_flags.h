#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace salicon {

/// What `run`, `bench` and `verify` need to start a run.
struct SessionFlags {
  std::string library;
  std::string entry = "main";
  std::vector<std::string> inputs;
  std::vector<std::string> dimensions;
  std::string weights;
  uint64_t seed = 0;
  int threads = 0;
  int device = 0;
  bool simulate = false;
  /// Leaves out the notes on seeded inputs.
  bool quiet = false;
};

}  // namespace salicon
