#pragma once

#include <stdint.h>
#include <time.h>

// A steady clock.

static inline int64_t nanosecondsNow(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static inline double secondsSince(int64_t start) {
  return 1e-9 * (double)(nanosecondsNow() - start);
}
