// Reads a model in any of its forms, describes it, imports it and verifies the graph.
#include "frontend/import.h"
#include "frontend/outline.h"
#include "ir/types/limits.h"
#include "ir/verify/verifier.h"
#include "tools/fuzz/files/harness.h"

namespace salicon {

void fuzz::read(std::string_view contents) {
  [[maybe_unused]] static const auto weights = writeScratch("weights", std::string(4096, '\1'));
  // Within these an import is quick and small, so running out of time or memory is a finding.
  limits().nodes = 2000;
  limits().foldedBytes = 1 << 20;

  const std::filesystem::path file = writeScratch("input.onnx", contents);
  ImportOptions options;
  for (const OutlinedTensor& input : outlineModel(file).inputs) {
    std::vector<Interval>& shape = options.shapes[input.name];
    for (const auto& [size, name] : input.shape.value_or(OutlinedShape())) {
      shape.push_back({size.value_or(1), size.value_or(6)});
    }
  }
  verify(importModel(file, options));
}

}  // namespace salicon
