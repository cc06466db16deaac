#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>

// Replaces a file whole or not at all. Links are followed, and the new file takes the permissions
// of the old. A function that returns false has set errno.

typedef struct Replacement {
  FILE* file;
  /// What the links lead to, and the new file's name until it is renamed, which is empty while it
  /// has none.
  char destination[PATH_MAX];
  char staged[PATH_MAX];
} Replacement;

/// Opens `file` for writing. It must be closed by `replacementClose`, unless this fails.
bool replacementOpen(Replacement* replacement, const char* path);
/// Puts the file on the disk, and in the place of the old one.
bool replacementCommit(Replacement* replacement);
/// Removes what was not committed.
void replacementClose(Replacement* replacement);
