// Steps of floating-point instructions. A modifier such as .ftz or .sat is a step of its own, and
// 16-bit floats are widened, computed and rounded back, so that few handlers cover every form.
#pragma once

#include "tools/gpusim/builder/operation.h"
#include "tools/gpusim/instructions/float16.h"

namespace salicon::gpusim {

/// Takes .rn, .rz, .rm or .rp. Without one, PTX rounds to the nearest.
Rounding takeRounding(Operation& operation);

/// Makes the instruction that was emitted last round as told.
void roundLast(Builder& builder, Rounding rounding);

/// Element `element` of a value of `type`, exactly, as `computed` (f32 or f64).
Value widenFloat(Builder& builder, Value value, Type type, uint32_t element, Type computed);

/// Rounds an f32 or f64 value to one element of `type`.
Value narrowFloat(Builder& builder, Value value, Type type, Rounding rounding);

/// Replaces each subnormal element by a zero of its sign.
Value flushSubnormals(Builder& builder, Value value, Type type);

/// The limits that .sat and .relu put on an f32 or f64 result.
struct Clamp {
  explicit Clamp(Operation& operation)
      : saturates(operation.take("sat")), rectifies(operation.take("relu")) {}
  Value apply(Builder& builder, Value value) const;

  bool saturates;
  bool rectifies;
};

/// The float forms of opcodes that have integer forms too.
void decodeFloatArithmetic(Operation& operation);

}  // namespace salicon::gpusim
