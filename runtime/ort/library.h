#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>

#include "runtime/ort/settings.h"
#include "runtime/salicon.hpp"

namespace salicon::ort {

/// Where each of a library's inputs and outputs is among its node's.
struct Ports {
  std::vector<size_t> inputs;
  /// Nothing for one that the graph does not read.
  std::vector<std::optional<size_t>> outputs;
};

/// A compiled part. Concurrent runs each take a context, over one copy of the weights.
class Library {
 public:
  /// Its contexts take the seeds from `seed` on.
  Library(const std::filesystem::path& path, const Settings& settings, uint64_t seed);

  /// Throws salicon::Error. Any output that it has made by then has its right shape.
  void run(const Ort::KernelContext& call, const Ports& ports);

 private:
  salicon::Context takeContext();
  void runOn(salicon::Context& context, const Ort::KernelContext& call, const Ports& ports) const;

  std::unique_ptr<void, int (*)(void*)> handle_;
  int threads_;
  std::atomic<uint64_t> nextSeed_;
  std::optional<salicon::Model> model_;
  std::mutex mutex_;
  std::vector<salicon::Context> idle_;
};

}  // namespace salicon::ort
