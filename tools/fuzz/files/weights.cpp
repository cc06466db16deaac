// Opens a file of external weights, as a library does.
#include <array>

#include "ir/support/error.h"
#include "tools/fuzz/files/harness.h"

extern "C" {
#include "runtime/core/tables.h"
#include "runtime/core/weights.h"
#include "runtime/core/weights_file.h"
}

namespace {

/// The weights that the library expects.
constexpr std::array<uint64_t, 16> kZeros = {};

// NOLINTNEXTLINE(bugprone-throwing-static-initialization): the checksum is C, and cannot throw.
const SaliconPlan kPlan = [] {
  SaliconPlan plan = {};
  plan.info.weights_file = "input.weights";
  plan.storedWeightsBytes = sizeof kZeros;
  plan.weightsChecksum = saliconChecksum(kZeros.data(), sizeof kZeros);
  return plan;
}();

}  // namespace

const SaliconLibrary kSaliconLibrary = {.info = kPlan.info};

void salicon::fuzz::read(std::string_view contents) {
  const std::filesystem::path file = writeScratch("input.weights", contents);
  salicon_options options = {};
  options.weights_path = file.c_str();
  Weights weights = {};
  salicon_message why = {};
  if (weightsOpen(&kPlan, &options, &weights, &why) == SALICON_OK) {
    expect(saliconChecksum(weights.data, sizeof kZeros) == kPlan.weightsChecksum,
           "weights that open are the library's");
  }
  weightsClose(&weights);
}
