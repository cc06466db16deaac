#pragma once

#include <map>
#include <memory>
#include <set>

#include "backend/toolchain/files.h"
#include "tools/compiler/options.h"
#include "tools/saliconc/session/session.h"

namespace salicon {

/// The model, compiled with one kernel for each group so that it can be timed.
class Trial {
 public:
  /// Adds the model's groups to `options.tuning`.
  explicit Trial(CompileOptions options);

  /// The indices of the groups that got their kernels.
  std::set<size_t> groups() const;

  /// Loads it, with a run for each entry at its largest shape and one for each of its variants.
  void load(const SessionFlags& flags);

  /// Makes those runs, and returns their seconds.
  double time();
  /// The same for each group, waiting for each kernel.
  std::map<size_t, double> profile();

 private:
  struct LaunchedGroup {
    std::string nodes;
    size_t group;
  };

  Workspace workspace_;
  CompileOptions options_;
  /// By the launch's index.
  std::map<uint32_t, LaunchedGroup> launches_;
  std::vector<std::unique_ptr<Session>> sessions_;
};

}  // namespace salicon
