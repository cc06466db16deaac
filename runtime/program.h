#pragma once

#include "runtime/tables.h"

/// Sets `values[i]` to the result of instruction `i`. The dimensions' values are already there.
void runProgram(const SaliconInstruction* program, size_t length, int64_t* values);
