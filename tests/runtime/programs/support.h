#pragma once

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>

// tests/support/c_programs.py compiles these programs, against libraries that it has just built.

#define CHECK(condition)                                              \
  do {                                                                \
    if (!(condition)) {                                               \
      fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition); \
      exit(1);                                                        \
    }                                                                 \
  } while (0)

/// The default options, with the simulator as the driver if the test has named it.
#define TEST_OPTIONS {.size = sizeof(salicon_options), .driver = getenv("TEST_DRIVER")}

/// Of a folder, without "." and "..".
static inline int countEntries(const char* path) {
  DIR* folder = opendir(path);
  int count = -2;
  while (readdir(folder)) ++count;
  closedir(folder);
  return count;
}
