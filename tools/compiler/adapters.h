#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "ir/graph/graph.h"

// LoRA. A checkpoint records its adapters, so that they can be merged into a model that has none.
namespace salicon {

/// A layer that gives `x W + scale * x down up`, where only the last two are trained.
struct LoraAdapter {
  struct Factor {
    std::string variable;
    /// Whether it is stored with its results' axis first, as PyTorch's are.
    bool isTransposed = false;
  };
  /// Exporters rename, transpose and join weights, so W is known by some of its elements.
  struct Sample {
    int64_t row = 0;
    int64_t column = 0;
    float value = 0;
  };
  Factor down;
  Factor up;
  double scale = 1;
  /// Then the samples are only near the model's own weights.
  bool isQuantized = false;
  std::vector<Sample> samples;
};

std::vector<LoraAdapter> findAdapters(const Graph& step);

/// For Library::checkpointMetadata.
std::string metadataOf(const std::vector<LoraAdapter>& adapters);
/// Throws Error if the record is damaged or too new.
std::vector<LoraAdapter> adaptersOf(const std::filesystem::path& checkpoint);

/// Adds to a checkpoint's tensors the model's weights with the adapters merged in, unless the model
/// has the adapters itself. Returns how many it merged. Throws Error if that would lose anything
/// that was trained.
int mergeAdapters(const std::vector<LoraAdapter>& adapters, const std::filesystem::path& model,
                  std::map<std::string, Tensor>& tensors);

}  // namespace salicon
