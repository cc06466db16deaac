#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "frontend/node/mode.h"
#include "ir/types/tensor.h"

// A model's floating-point initializers, as training sees them.
namespace salicon {

/// What an initializer is, by the exporter's record or else to the nodes that read it. If those
/// differ, the later of these counts.
enum class Role : uint8_t {
  Unused,
  Scalar,
  /// Such as one of PyTorch's buffers, the scales of a Resize, or the mean that an image loses.
  Table,
  /// The file does not say whether it is learnt, and it is no layer's own.
  Doubtful,
  Weight,
  /// The mean or the variance of a batch normalisation that reads it, or that also updates it.
  Statistic,
  RunningStatistic,
};

struct Initializer {
  std::string name;
  Role role = Role::Unused;
  Tensor tensor;
};

struct Initializers {
  /// In the order of the file.
  std::vector<Initializer> all;
  /// The file's `trainable` metadata.
  std::optional<std::vector<std::string>> trainable;
  /// The tensors that several nodes read, even through a Transpose, as with an embedding that is
  /// tied.
  std::set<std::string> shared;
  /// Whether the exporter marked its parameters and buffers.
  bool hasRecord = false;
};

Initializers surveyInitializers(const std::filesystem::path& path, Mode mode);

/// Gives the file to write in place of a destination.
using Stage = std::function<std::filesystem::path(const std::filesystem::path& destination)>;

/// Writes the model with these values, in its own types, for the initializers of their names, and
/// returns how many there were. Data that was external goes to DESTINATION.data.
int exportModel(const std::filesystem::path& source, const std::map<std::string, Tensor>& values,
                const std::filesystem::path& destination, const Stage& stage);

}  // namespace salicon
