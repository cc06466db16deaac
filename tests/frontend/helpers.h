#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <string>
#include <vector>

#include "frontend/import.h"
#include "ir/eval/evaluator.h"
#include "ir/support/error.h"
#include "ir/support/spelling.h"
#include "ir/verify/verifier.h"

namespace salicon {

using Numbers = std::vector<double>;
using Extents = std::vector<int64_t>;

inline std::string withHeader(const std::string& text, int opset = 21) {
  return fmt::format(R"(<ir_version: 10, opset_import: ["" : {}, "local" : 1]> {})", opset, text);
}

inline Graph imported(const std::string& text, const ImportOptions& options = {}, int opset = 21) {
  Graph graph = importText(withHeader(text, opset), options);
  verify(graph);
  return graph;
}

inline Tensor floats(const Extents& extents, const Numbers& values) {
  return Tensor::ofReals(DType::F32, extents, values);
}

/// The elements of the first output.
inline Numbers resultOf(const Graph& graph, const std::vector<Tensor>& inputs) {
  const Tensor result = evaluate(graph, inputs)[0];
  Numbers numbers(result.size());
  for (int64_t i = 0; i < result.size(); ++i) numbers[i] = result.at(i).toDouble();
  return numbers;
}

inline std::string messageOf(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return spellForCommandLine(error.diagnostic);
  }
  return "nothing was refused";
}

inline std::string refusalOf(const std::string& text, const ImportOptions& options = {}) {
  return messageOf([&] { imported(text, options); });
}

}  // namespace salicon
