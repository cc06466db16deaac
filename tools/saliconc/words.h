#pragma once

#include <string>
#include <vector>

// What the command line's words need before and after the parser sees them.
namespace salicon {

using Words = std::vector<std::string>;

/// Puts "./" before each word that begins with a dash and names a file, unless it is a flag.
Words withDashedFilesMarked(Words words, const Words& flags);

/// Each throws a usage error, with the nearest right word, if it finds such a slip. `words` begin
/// with the command, and `flags` are that command's.
void refuseMistypedCommand(const Words& words, const Words& commands);
void refuseMistypedFlag(const Words& words, const Words& flags);

}  // namespace salicon
