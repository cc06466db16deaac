#include "runtime/cpu/processor.h"

#include <string.h>

#if defined(__x86_64__)

#include <cpuid.h>

/// The registers that the operating system saves on a switch: SSE and AVX, and AVX-512's three
/// sets.
enum { kAvxState = 0x06, kAvx512State = 0xE6 };

typedef struct Leaf {
  unsigned eax, ebx, ecx, edx;
} Leaf;

/// All zero if the processor lacks the leaf.
static Leaf readLeaf(unsigned number, unsigned subleaf) {
  Leaf leaf = {0};
  __get_cpuid_count(number, subleaf, &leaf.eax, &leaf.ebx, &leaf.ecx, &leaf.edx);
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
  const unsigned basic = readLeaf(1, 0).ecx;
  const unsigned structured = readLeaf(7, 0).ebx;
  const unsigned extended = readLeaf(0x80000001, 0).ecx;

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

bool hasExtensionsOf(const char* arch) {
  // Older compilers' <cpuid.h> lack these.
  enum { kAvx512Vnni = 1 << 11, kAvxVnni = 1 << 4, kAvx512BF16 = 1 << 5 };
  const Leaf structured = readLeaf(7, 0);
  const unsigned newer = structured.eax >= 1 ? readLeaf(7, 1).eax : 0;
  const bool hasVnni =
      strstr(arch, "-v4") ? hasAll(structured.ecx, kAvx512Vnni) : hasAll(newer, kAvxVnni);
  return (hasVnni || !strstr(arch, "+vnni")) &&
         (hasAll(newer, kAvx512BF16) || !strstr(arch, "+bf16"));
}

#else

#include <sys/auxv.h>

int x86Level(void) { return 0; }

bool hasExtensionsOf(const char* arch) {
  // Linux's HWCAP2_I8MM and HWCAP2_BF16, which older headers lack.
  enum { kI8mm = 1 << 13, kBF16 = 1 << 14 };
  const unsigned long present = getauxval(AT_HWCAP2);
  return ((present & kI8mm) != 0 || !strstr(arch, "+i8mm")) &&
         ((present & kBF16) != 0 || !strstr(arch, "+bf16"));
}

#endif
