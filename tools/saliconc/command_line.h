#pragma once

#include "tools/saliconc/words.h"

namespace salicon {

/// Parses the words that follow the program's name, and does the command that they give.
/// Throws a usage error if they are wrong, and whatever the command throws.
void runCommandLine(Words words);

}  // namespace salicon
