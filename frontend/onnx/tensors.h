#pragma once

#include <onnx/onnx_pb.h>

#include <filesystem>
#include <map>
#include <vector>

#include "frontend/onnx/mapped_file.h"
#include "ir/types/tensor.h"

namespace salicon::frontend {

/// Makes tensors from a model's TensorProtos without copying their bytes.
class TensorReader {
 public:
  /// External data must lie in the folder of `file` or, if that is a link, of what it links to.
  /// An empty path allows none.
  explicit TensorReader(std::filesystem::path file) : file_(std::move(file)) {}

  /// Moves the data out of `proto`, so that it is freed with the last tensor that uses it.
  Tensor take(onnx::TensorProto& proto);
  Tensor take(onnx::SparseTensorProto& proto);
  /// The file that external data names. Throws Error if it is missing, or may not be read.
  std::filesystem::path resolve(const std::string& location) const;

 private:
  MappedFile externalData(const onnx::TensorProto& proto, size_t bytes);

  std::filesystem::path file_;
  std::map<std::string, MappedFile> mapped_;
};

}  // namespace salicon::frontend
