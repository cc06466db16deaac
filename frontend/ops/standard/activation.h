#pragma once

#include "ir/graph/builder.h"

// The activations that other operators name in their attributes.
namespace salicon::frontend {

Value logistic(Builder& b, Value x);
/// A line, clamped to 0..1.
Value hardLogistic(Builder& b, Value x, double slope, double offset);
Value scaledBelowZero(Builder& b, Value x, double slope);
/// alpha * (exp(exponent) - 1) where x is negative, and x elsewhere.
Value exponentialBelowZero(Builder& b, Value x, Value exponent, double alpha);
Value zeroUpTo(Builder& b, Value x, double threshold);
/// log(1 + exp(x))
Value smoothRamp(Builder& b, Value x);
/// x / (1 + |x|)
Value smoothSign(Builder& b, Value x);
/// alpha * tanh(beta * x)
Value scaledTanh(Builder& b, Value x, double alpha, double beta);
/// alpha * log(1 + exp(beta * x))
Value scaledSmoothRamp(Builder& b, Value x, double alpha, double beta);

}  // namespace salicon::frontend
