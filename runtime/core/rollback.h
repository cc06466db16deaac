#pragma once

#include "runtime/core/handles.h"

// A run that fails part way may have overwritten state. Small state is put back from a copy on the
// host. A copy of more would slow every run, so that is lost until a reset.

/// Allocates the copy, which `free` releases.
salicon_status allocateBackup(salicon_context* context);
/// Zeroes the copy, and the state that it holds, even if that starts empty: it is copied whole.
salicon_status resetBackup(salicon_context* context);

/// For after the state has been written other than by a run. No run is pending.
salicon_status refreshBackup(salicon_context* context);

/// Refuses a run that would go on from lost state.
salicon_status checkStateIsSound(salicon_context* context);

/// For each launch whose `overwritesState` is set.
void noteOverwrite(salicon_context* context);
/// For a run that has been captured. The caller's replays change the state unseen.
void noteCapture(salicon_context* context);

/// `awaitChecks`, which then keeps or takes back what the runs since the last wait have written.
/// `isLastAbandoned` is for a last run that ended early.
salicon_status awaitAndRollBack(salicon_context* context, bool isLastAbandoned);
