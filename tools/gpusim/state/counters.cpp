#include "tools/gpusim/state/counters.h"

#include <fmt/format.h>

#include <utility>

namespace salicon::gpusim {
namespace {

constexpr std::pair<const char*, uint64_t Counters::*> kFields[] = {
    {"launches", &Counters::launches},
    {"hazards", &Counters::hazards},
    {"instructions", &Counters::instructions},
    {"tensor_core_flops", &Counters::tensorCoreFlops},
    {"scalar_flops", &Counters::scalarFlops},
    {"global_bytes_requested", &Counters::globalBytesRequested},
    {"global_bytes_moved", &Counters::globalBytesMoved},
    {"shared_wavefronts", &Counters::sharedWavefronts},
    {"shared_wavefronts_ideal", &Counters::sharedWavefrontsIdeal},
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
