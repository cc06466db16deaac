#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "backend/code.h"
#include "backend/toolchain/files.h"
#include "backend/toolchain/toolchain.h"
#include "ir/types/varying_shape.h"

namespace salicon {

/// One function of a library.
struct Entry {
  /// A C identifier.
  std::string name;
  const Plan& plan;
  /// One for each of the plan's steps.
  std::span<const KernelCall> calls;
  VaryingShapes varyingShapes;

  bool rankVaries(const Port& port) const {
    return !port.isInput && varyingShapes.contains(port.name);
  }
  /// The port's shape as a run reports it.
  VaryingShape shapeOf(const Port& port) const {
    if (rankVaries(port)) return varyingShapes.at(port.name);
    return {std::ssize(port.type.shape), port.type.shape};
  }
};

/// All that goes into one library. Its bytes depend on nothing else, not even its folder.
struct Library {
  std::vector<Entry> entries;
  const Code& code;
  const Target& target;
  const Toolchain& toolchain;
  /// "FOLDER/libNAME.so", or "FOLDER/libNAME.a" for a static one.
  std::filesystem::path path;
  /// Whether the weights go in a file of their own.
  bool externalWeights = false;
  /// What `saliconc inspect` prints of it.
  std::string description;

  /// The entries' plans have regions of the same sizes and the same checks. This one gives those.
  const Plan& plan() const { return entries.front().plan; }
  bool isStatic() const { return path.extension() == ".a"; }
  /// "FOLDER/NAME.h"
  std::filesystem::path headerPath() const;
  /// "FOLDER/NAME.weights"
  std::filesystem::path weightsPath() const;
  /// NAME, made into a C identifier. "model_" goes before one that could not serve as it is.
  std::string prefix() const;
  /// The device memory in which a context holds copies of host inputs and outputs.
  int64_t stagingBytes() const;
  /// Each once, those of wider types first, so that all are aligned when they follow one another.
  std::vector<const Buffer*> variables() const;
};

/// As `--target` and `--arch` spell them.
std::string_view targetName(const Target& target);
std::string archName(const Target& target);

/// Throws Error if the C interface cannot carry one of the graph's inputs or outputs.
void checkPorts(const Graph& graph);

}  // namespace salicon
