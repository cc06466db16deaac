#pragma once

#include <stdbool.h>

// What this processor and its operating system support.

/// The highest microarchitecture level of the x86-64 ABI, from 1 to 4. 0 on any other kind of
/// processor.
int x86Level(void);

/// Whether it has every extension that `arch` names, as "x86-64-v4+vnni+bf16" does two.
bool hasExtensionsOf(const char* arch);
