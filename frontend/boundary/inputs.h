#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "frontend/boundary/import_options.h"
#include "frontend/onnx/outlined_shape.h"
#include "ir/graph/builder.h"
#include "ir/graph/graph.h"

namespace salicon::frontend {

struct DeclaredInput {
  std::string name;
  DType dtype = DType::F32;
  /// Absent if not even the rank is declared.
  std::optional<OutlinedShape> shape;
};

struct Inputs {
  std::map<std::string, Value> values;
  /// The batches that the model fixes at 1, and to which `--shape` gives another size or a range.
  std::vector<Expr> freedBatches;
};

/// Builds each input with the shape that the options give it, or as a constant if they freeze it.
/// Refuses options that do not fit the model, and open dimensions, with the flags that bound them.
/// `--dim` may also name any of `otherNames`.
Inputs buildInputs(const std::vector<DeclaredInput>& inputs, const ImportOptions& options,
                   const std::set<std::string>& otherNames, Builder& builder);

/// Refuses a shape guard that shows the model to depend on a batch of 1 that was freed.
void requireFreeBatch(const Inputs& inputs, const ShapeGuard& shapeGuard);

/// Refuses a change of shape that would merge the samples of a freed batch, or drop some.
void requireBatchKept(const Inputs& inputs, Value input, Value output);

}  // namespace salicon::frontend
