#pragma once

#include "runtime/salicon.h"

/// Writes the message to `why`, unless that is null, and returns `status`.
salicon_status fail(salicon_message* why, salicon_status status, const char* format, ...)
    __attribute__((format(printf, 3, 4)));

/// Adds to the message that `fail` began, for as long as there is room.
void appendMessage(salicon_message* why, const char* format, ...)
    __attribute__((format(printf, 2, 3)));

salicon_status outOfHostMemory(salicon_message* why);

/// Returns from the calling function unless `call` gives SALICON_OK.
#define TRY(call)                          \
  do {                                     \
    const salicon_status tried = (call);   \
    if (tried != SALICON_OK) return tried; \
  } while (0)
