#pragma once

#include <stdint.h>

// The file that `--weights external` or `replaceable` writes: this header, then zeros, then the
// weights as a library would hold them. Every target is little-endian.

#define SALICON_WEIGHTS_MAGIC "SALICONW"

enum { kSaliconWeightsVersion = 1, kSaliconReplaceableVersion = 2, kSaliconWeightsOffset = 4096 };

typedef struct SaliconWeightsHeader {
  char magic[8];
  uint64_t version;
  uint64_t bytes;
  uint64_t checksum;
  /// Of the recipes by which it was packed. It is 0 in version 1.
  uint64_t recipesDigest;
} SaliconWeightsHeader;

/// One-to-one in each argument, so a change to one word always reaches the checksum.
static inline uint64_t saliconAbsorb(uint64_t sum, uint64_t word) {
  const uint64_t product = (sum ^ word) * 0x9E3779B97F4A7C15U;
  return product ^ (product >> 29);
}

/// Tells a damaged or a mistaken file, not a forged one. The weights are aligned and padded to 128
/// bytes. Four sums run side by side, so that it keeps up with memory.
static inline uint64_t saliconChecksum(const void* weights, uint64_t bytes) {
  const uint64_t* words = (const uint64_t*)weights;
  uint64_t sums[4] = {1, 2, 3, 4};
  for (uint64_t index = 0; index < bytes / sizeof *words; index += 4) {
    sums[0] = saliconAbsorb(sums[0], words[index]);
    sums[1] = saliconAbsorb(sums[1], words[index + 1]);
    sums[2] = saliconAbsorb(sums[2], words[index + 2]);
    sums[3] = saliconAbsorb(sums[3], words[index + 3]);
  }
  return saliconAbsorb(saliconAbsorb(sums[0], sums[1]), saliconAbsorb(sums[2], sums[3]));
}
