// The arithmetic that operands and several families of instructions share.
#pragma once

#include <cstdint>

#include "tools/gpusim/builder/builder.h"

namespace salicon::gpusim {

/// Gives meaning to the upper bits of an 8- or 16-bit integer. Leaves wider ones alone.
Value extendTo32(Builder& builder, Value value, Type type);
Value extendTo64(Builder& builder, Value value, Type type);

Value addIntegers(Builder& builder, Value a, Value b);
Value addOffset(Builder& builder, Value value, uint64_t offset);
Value invertPredicate(Builder& builder, Value predicate);
Value packHalves(Builder& builder, Value low, Value high);
Value upperHalf(Builder& builder, Value pair);

}  // namespace salicon::gpusim
