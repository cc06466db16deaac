#pragma once

#include "tools/compiler/options.h"

namespace salicon {

/// An import stops at the first bound that it lacks. This goes on with guesses, and adds to the
/// refusal's first fix every other bound that the entry needs, and the sizes that the model proves.
void nameAllNeededBounds(Diagnostic& refusal, const EntryOptions& entry);

}  // namespace salicon
