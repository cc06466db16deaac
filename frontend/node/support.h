#pragma once

#include "frontend/node/operator.h"
#include "ir/graph/axes.h"
#include "ir/graph/indexing.h"

// Small constructions that several families of operators share.
namespace salicon::frontend {

/// The value in the type that arithmetic on it is done in, so that a formula rounds only once.
Value widen(Builder& b, Value value);
/// The same, but an integer becomes F64.
Value widenToFloat(Builder& b, Value x);

Value isNaN(Builder& b, Value value);
/// Neither infinite nor NaN.
Value isFinite(Builder& b, Value value);
Value clamp(Builder& b, Value value, double lowest, double highest);
/// `x * sigmoid(alpha * x)`
Value swish(Builder& b, Value x, double alpha);
/// log(1 + x), accurate near 0.
Value logOfOnePlus(Builder& b, Value x);
/// exp(x) - 1, accurate near 0.
Value exponentialMinusOne(Builder& b, Value x);
/// By multiplication or a square root where the exponent allows.
Value power(Builder& b, Value base, double exponent);
/// (sum of |x|^p)^(1/p)
Value norm(Builder& b, Value x, int64_t p, const Axes& axes, bool keepAxes);
/// The position of the first or last largest (Max) or smallest (Min) element, keeping the axis.
Value positionOfExtreme(Builder& b, Opcode combiner, Value x, int axis, bool last);

/// Cuts an axis into pieces of these sizes, which must add up to it.
std::vector<Value> splitAxis(Builder& b, Value x, int axis, const Shape& sizes);

/// Refuses a shape that has a negative extent.
Shape checkedShape(Builder& b, Shape shape);

}  // namespace salicon::frontend
