#pragma once

#include "ir/plan/target.h"
#include "ir/plan/target_hooks.h"

// passes/pipeline.cpp gives the order of these, and applies them to the bodies of Ifs and Loops.
namespace salicon {

/// Multiplies quantised operands as the 8-bit integers that they are stored as. Their scales, and
/// the zero points that the back end cannot take, are applied to the sums.
Graph multiplyAsIntegers(const Graph& graph, const TargetHooks& hooks);

/// The same for two operands of F8E4M3FN.
Graph multiplyAsFloat8(const Graph& graph, const TargetHooks& hooks);

/// Spells the Casts of 8-bit floats in arithmetic, for a back end that has no instructions for
/// them.
Graph expandFloat8(const Graph& graph);

/// The type that `precision` lets a factor of this type be rounded to.
DType operandTypeFor(DType dtype, Precision precision);

/// Exempts from `--precision` the values that cannot bear rounding (see sensitivity.h). It enters
/// bodies itself.
Graph keepSensitiveInFp32(const Graph& graph);

/// Lets contractions and attention round their operands as `precision` allows. They still sum in
/// F32.
Graph setPrecision(const Graph& graph, Precision precision);

/// The type that each value has in memory, which `--precision` may make narrower than its own.
ValueMap<DType> chooseStorageTypes(const Graph& graph, const std::vector<Group>& groups);

}  // namespace salicon
