#pragma once

/// The highest microarchitecture level of the x86-64 ABI, from 1 to 4, that this processor and its
/// operating system support. 0 on any other kind of processor.
int x86Level(void);
