#pragma once

#include "ir/graph/builder.h"

// Bool tensors, in fewer words than Builder::map takes. Either side of a comparison may be a
// number.
namespace salicon::frontend {

Value isEqual(Builder& b, auto lhs, auto rhs) {
  if constexpr (std::is_same_v<decltype(lhs), decltype(rhs)>) {
    return b.map(Opcode::Equal, {lhs, rhs});
  } else {
    return b.map(Opcode::Equal, lhs, rhs);
  }
}

Value isAtMost(Builder& b, auto lhs, auto rhs) {
  if constexpr (std::is_same_v<decltype(lhs), decltype(rhs)>) {
    return b.map(Opcode::LessEqual, {lhs, rhs});
  } else {
    return b.map(Opcode::LessEqual, lhs, rhs);
  }
}

inline Value isFalse(Builder& b, Value condition) { return b.map(Opcode::Not, {condition}); }
inline Value bothOf(Builder& b, Value lhs, Value rhs) { return b.map(Opcode::And, {lhs, rhs}); }
inline Value eitherOf(Builder& b, Value lhs, Value rhs) { return b.map(Opcode::Or, {lhs, rhs}); }

/// The value where the condition holds, and `otherwise` elsewhere.
inline Value onlyWhere(Builder& b, Value condition, Value value, double otherwise = 0) {
  return b.select(condition, value, b.scalar(value->dtype(), otherwise));
}

/// Whether the condition holds anywhere along the axes.
inline Value anyAlong(Builder& b, Value condition, const Axes& axes) {
  return b.cast(b.reduce(Opcode::Max, b.cast(condition, DType::U8), axes), DType::Bool);
}

/// How often it holds along the axes, as I64.
inline Value countAlong(Builder& b, Value condition, const Axes& axes) {
  return b.reduce(Opcode::Add, b.cast(condition, DType::I64), axes);
}

}  // namespace salicon::frontend
