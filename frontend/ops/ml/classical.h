#pragma once

#include "frontend/node/operator.h"

// What the operators of the domain ai.onnx.ml share.
namespace salicon::frontend {

/// Constants from lists.
Value tableOf(Builder& b, const Integers& values, DType dtype = DType::I64);
Value tableOf(Builder& b, const Reals& values, DType dtype);
Value matrixOf(Builder& b, const Reals& values, int64_t rows, DType dtype);

/// A list of numbers from the attribute `name`, or from the tensor `name_as_tensor`. Empty
/// if there is none.
Reals numbersOf(const OnnxNode& node, const std::string& name);
/// Adds that list to each row of scores, unless it is empty.
Value addIfGiven(const OnnxNode& node, Builder& b, Value scores, const std::string& name);

/// Input 0 as [samples, features]: F64 if it is that, and otherwise F32.
Value samplesOf(const OnnxNode& node, Builder& b);

/// In the order of ONNX's numbers.
enum class Transform : uint8_t { None, Softmax, Logistic, SoftmaxOfNonZero, Probit };

/// The attribute `post_transform`, where that is a name.
Transform transformOf(const OnnxNode& node);
Value transformScores(Builder& b, Value scores, Transform transform);
/// The scores after the node's own transform, as F32.
Value finalScores(const OnnxNode& node, Builder& b, Value scores);

/// A classifier's labels, from the attribute `name`. Strings are refused.
Integers labelsOf(const OnnxNode& node, const std::string& name);
/// The label of the first highest score in each row.
Value bestLabels(Builder& b, Value scores, const Integers& labels);

}  // namespace salicon::frontend
