#pragma once

#include "runtime/core/call.h"

// A run of a library with several slots has a sequence for each slot that its last input names.
// With one slot, the run is its only sequence. The call's shapes and memory are bound.

/// Checks that the slots exist and differ, and that each can take the run.
salicon_status checkSequences(salicon_context* context, const Call* call);

/// Gives the kernels each sequence's slot and lengths.
salicon_status writeSequenceTable(salicon_context* context, const Call* call);

/// Empties them for good, if the entry starts them anew.
void restartSequences(salicon_context* context, const Call* call);

/// `advanceState` for each.
salicon_status advanceSequences(salicon_context* context, const Call* call);
