#include "runtime/cpu/x86_level.h"

#if defined(__x86_64__)

#include <cpuid.h>
#include <stdbool.h>

/// The registers that the operating system saves on a switch: SSE and AVX, and AVX-512's three
/// sets.
enum { kAvxState = 0x06, kAvx512State = 0xE6 };

typedef struct Leaf {
  unsigned eax, ebx, ecx, edx;
} Leaf;

/// All zero if the processor lacks the leaf.
static Leaf readLeaf(unsigned number) {
  Leaf leaf = {0};
  __get_cpuid_count(number, 0, &leaf.eax, &leaf.ebx, &leaf.ecx, &leaf.edx);
  return leaf;
}

static unsigned savedState(void) {
  unsigned low = 0;
  unsigned high = 0;
  __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
}

static bool hasAll(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

int x86Level(void) {
  const unsigned basic = readLeaf(1).ecx;
  const unsigned structured = readLeaf(7).ebx;
  const unsigned extended = readLeaf(0x80000001).ecx;

  if (!hasAll(basic,
              bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT | bit_CMPXCHG16B) ||
      !hasAll(extended, bit_LAHF_LM)) {
    return 1;
  }
  if (!hasAll(basic, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C | bit_MOVBE) ||
      !hasAll(structured, bit_AVX2 | bit_BMI | bit_BMI2) || !hasAll(extended, bit_LZCNT) ||
      !hasAll(savedState(), kAvxState)) {
    return 2;
  }
  if (!hasAll(structured,
              bit_AVX512F | bit_AVX512BW | bit_AVX512CD | bit_AVX512DQ | bit_AVX512VL) ||
      !hasAll(savedState(), kAvx512State)) {
    return 3;
  }
  return 4;
}

#else

int x86Level(void) { return 0; }

#endif
