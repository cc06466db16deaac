#pragma once

#include <stdint.h>

// clang-format off
static const uint8_t kSeven[64] = {
    0, 0, 12, 16, 16, 16, 12, 0,
    0, 0,  4,  4,  4, 14, 10, 0,
    0, 0,  0,  0,  4, 16,  2, 0,
    0, 0,  6, 10, 16, 14,  8, 0,
    0, 0,  6, 14, 14,  8,  2, 0,
    0, 0,  0, 14,  6,  0,  0, 0,
    0, 0,  6, 16,  0,  0,  0, 0,
    0, 0, 12, 10,  0,  0,  0, 0,
};
// clang-format on
