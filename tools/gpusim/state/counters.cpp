#include "tools/gpusim/state/counters.h"

#include <fmt/format.h>

#include <utility>

namespace salicon::gpusim {
namespace {

constexpr std::pair<const char*, uint64_t Counters::*> kFields[] = {
    {"launches", &Counters::launches},
    {"hazards", &Counters::hazards},
    {"blocks", &Counters::blocks},
    {"instructions", &Counters::instructions},
    {"tensor_core_flops", &Counters::tensorCoreFlops},
    {"warpgroup_flops", &Counters::warpgroupFlops},
    {"scalar_flops", &Counters::scalarFlops},
    {"special_function_operations", &Counters::specialFunctions},
    {"global_bytes_requested", &Counters::globalBytesRequested},
    {"global_bytes_moved", &Counters::globalBytesMoved},
    {"distinct_bytes_read", &Counters::distinctBytesRead},
    {"distinct_bytes_written", &Counters::distinctBytesWritten},
    {"shared_wavefronts", &Counters::sharedWavefronts},
    {"shared_wavefronts_ideal", &Counters::sharedWavefrontsIdeal},
    {"busiest_block_instructions", &Counters::busiestBlockInstructions},
    {"busiest_block_tensor_core_flops", &Counters::busiestBlockTensorCoreFlops},
};

}  // namespace

Counters& Counters::operator+=(const Counters& other) {
  for (const auto& [name, field] : kFields) this->*field += other.*field;
  return *this;
}

std::string Counters::jsonMembers() const {
  std::string json;
  for (const auto& [name, field] : kFields) {
    json += fmt::format(R"({}"{}": {})", json.empty() ? "" : ", ", name, this->*field);
  }
  return json;
}

}  // namespace salicon::gpusim
