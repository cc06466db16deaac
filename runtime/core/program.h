#pragma once

#include "runtime/core/tables.h"

/// Sets `values[i]` to the result of instruction `i`. The dimensions' values are already there.
/// What depends on another symbol means nothing until that is set.
void runProgram(const SaliconEntry* entry, int64_t* values);

/// Runs only the instructions that depend on the symbol.
void setSymbol(const SaliconEntry* entry, int64_t* values, SaliconSlot symbol, int64_t value);

/// Fails with SALICON_INVALID_SHAPE unless the shape guard holds.
salicon_status checkShapeGuard(const SaliconEntry* entry, const int64_t* values,
                               const SaliconShapeGuard* shapeGuard, salicon_message* why);

/// Fails with SALICON_BOUND_EXCEEDED unless `value`, which `subject` needs the symbol to take, is
/// within its bounds.
salicon_status checkBounds(const SaliconSymbol* symbol, int64_t value, const char* subject,
                           salicon_message* why);

/// Whether data decides a branch, the end of a loop or an extent among the steps.
bool waitsForData(SaliconSteps steps);
