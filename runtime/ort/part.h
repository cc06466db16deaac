#pragma once

#include "runtime/ort/library.h"

namespace salicon::ort {

/// What runs in place of one fused node. Any number of threads may run it at once.
class Part {
 public:
  Part() = default;
  Part(const Part&) = delete;
  Part& operator=(const Part&) = delete;
  virtual ~Part() = default;

  virtual void run(const Ort::KernelContext& call) = 0;
};

/// The same in every session, and unlike any other part's.
uint64_t seedOf(Ort::ConstNode fused);

/// Asks saliconc for a library whenever those that it has refuse a run.
class AdaptingPart final : public Part {
 public:
  /// Compiles it now if its bounds are known. For a context that is saved, they must be.
  AdaptingPart(Ort::ConstGraph graph, Ort::ConstNode fused, Settings settings);

  void run(const Ort::KernelContext& call) override;

  /// Of the library that was compiled when this was made.
  const std::string& firstPath() const { return firstPath_; }

 private:
  struct Loaded {
    std::string path;
    std::shared_ptr<Library> library;
  };
  struct Refusals;

  bool tryLoaded(const Ort::KernelContext& call, Refusals& refusals);
  std::string specialize(const Words& more) const;
  void load(const std::string& path);

  Settings settings_;
  ModelFiles files_;
  Words inputNames_;
  Ports ports_;
  std::string firstPath_;
  /// Held for a whole compile. A run that a loaded library takes never waits for it.
  std::mutex compiling_;
  uint64_t nextSeed_;
  std::mutex mutex_;
  /// The newest first.
  std::vector<Loaded> loaded_;
};

}  // namespace salicon::ort
