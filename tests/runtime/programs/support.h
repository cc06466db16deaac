#pragma once

#include <stdio.h>
#include <stdlib.h>

// These programs are compiled by test_c_interface.py, against libraries that it has just built.

#define CHECK(condition)                                              \
  do {                                                                \
    if (!(condition)) {                                               \
      fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition); \
      exit(1);                                                        \
    }                                                                 \
  } while (0)

/// The default options, with the simulator as the driver if the test has named it.
#define TEST_OPTIONS {.size = sizeof(salicon_options), .driver = getenv("TEST_DRIVER")}
