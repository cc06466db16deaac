#pragma once

#include <memory>
#include <vector>

#include "backend/toolchain/files.h"
#include "ir/graph/graph.h"
#include "ir/plan/target.h"
#include "runtime/salicon.h"

namespace salicon {

/// `memory` is the tensor itself, or the bytes that pack it.
salicon_tensor viewOf(const Tensor& tensor, Tensor& memory);
/// What a run has left in an output's buffer.
Tensor resultIn(const Tensor& buffer, const salicon_tensor& view);

/// A graph that is compiled for this machine's processor and loaded, for the compiler's own use.
/// It is many times faster than the evaluator. Failures throw Error.
class HostModel {
 public:
  HostModel(Graph graph, Precision precision);

  /// Each run starts from the first state, which is neither among the inputs nor the outputs.
  std::vector<Tensor> run(std::vector<Tensor> inputs) const;

 private:
  template <typename Handle>
  using Owner = std::unique_ptr<Handle, void (*)(Handle*)>;

  void check(salicon_status status) const;

  Workspace workspace_;
  std::unique_ptr<void, int (*)(void*)> handle_{nullptr, nullptr};
  const salicon_interface* library_ = nullptr;
  Owner<salicon_model> model_{nullptr, nullptr};
  Owner<salicon_context> context_{nullptr, nullptr};
};

}  // namespace salicon
