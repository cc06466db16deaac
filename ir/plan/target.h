#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <variant>
#include <vector>

namespace salicon {

/// All that templates and code generation know about a processor.
struct CpuTarget {
  /// As `--arch` spells it: "x86-64-v3", "aarch64".
  std::string arch;
  /// LLVM's names for the system and for the instruction set.
  std::string triple;
  std::string cpu;
  /// LLVM's names for the extensions to that set: "+avx512vnni,+avx512bf16".
  std::string features;
  /// Whether one instruction sums four products of U8 and I8, and whether one sums two of BF16.
  bool dotsBytes = false;
  bool dotsBF16 = false;
  int vectorBytes = 16;
  int vectorRegisters = 16;
  /// The second-level cache that one core can count on.
  int64_t cacheBytes = int64_t{256} << 10;
  /// Empty, or all the processors that the library serves, this one too. They read one copy of the
  /// weights, so whatever decides how those are packed must be decided for all of them.
  std::vector<CpuTarget> fleet;

  std::span<const CpuTarget> fleetOrSelf() const {
    return fleet.empty() ? std::span(this, 1) : std::span(fleet);
  }
  bool isX86() const { return triple.starts_with("x86"); }
  /// Its fastest products of bytes are summed in pairs, which saturate in I16.
  bool sumsBytesInI16() const { return isX86() && !dotsBytes; }
};

/// The GPUs that take one of a library's plans: those from its first architecture on, up to the
/// next plan's. Its kernels fit the smallest of them.
struct CudaTarget {
  /// The compute capabilities that get machine code, ascending, such as 80 for sm_80. There is one
  /// while planning, and more once equal plans have been merged.
  std::vector<int> archs;
  /// Of a typical GPU of the first architecture. It steers tile sizes only.
  int multiprocessors = 108;
  /// As in sm_90a: the kernels may use instructions that only their one architecture has.
  bool isArchSpecific = false;
  /// The first capability that takes a later plan.
  int nextArch = std::numeric_limits<int>::max();
  /// The processor beside them, as `uname -m` names it. Empty for this machine's.
  std::string host;

  bool serves(int capability) const {
    return isArchSpecific ? capability == archs.front()
                          : archs.front() <= capability && capability < nextArch;
  }
};

using Target = std::variant<CpuTarget, CudaTarget>;

/// What `--precision` allows a model's F32 values to be rounded to.
enum class Precision : uint8_t { Model, TF32, FP16, BF16 };

}  // namespace salicon
