#include "tools/gpusim/state/profile.h"

#include <fmt/ranges.h>

#include <utility>
#include <vector>

#include "tools/gpusim/state/counters.h"
#include "tools/gpusim/state/launch.h"

namespace salicon::gpusim {
namespace {

constexpr std::pair<const char*, uint64_t BlockProfile::*> kProfileFields[] = {
    {"tensor_core_flops", &BlockProfile::tensorCoreFlops},
    {"warpgroup_flops", &BlockProfile::warpgroupFlops},
    {"byte_flops", &BlockProfile::byteFlops},
    {"tf32_flops", &BlockProfile::tensorFloatFlops},
    {"wide_scalar_flops", &BlockProfile::wideScalarFlops},
    {"special_function_operations", &BlockProfile::specialFunctions},
    {"shared_wavefronts", &BlockProfile::sharedWavefronts},
    {"l2_bytes_read", &BlockProfile::cacheBytesRead},
    {"l2_bytes_written", &BlockProfile::cacheBytesWritten},
    {"operations", &BlockProfile::operations},
    {"busiest_warp_operations", &BlockProfile::busiestWarpOperations},
    {"busiest_warp_round_trips", &BlockProfile::busiestWarpRoundTrips},
};

}  // namespace

std::string profileJson(const Launch& launch, const Counters& counters,
                        const BlockProfiles& blocks) {
  std::vector<std::string> kinds;
  for (const auto& [profile, count] : blocks) {
    std::string& json = kinds.emplace_back(fmt::format(R"({{"count": {})", count));
    for (const auto& [name, field] : kProfileFields) {
      json += fmt::format(R"(, "{}": {})", name, profile.*field);
    }
    json += '}';
  }
  return fmt::format(R"({{"name": "{}", "blocks": {}, "threads": {}, "shared_bytes": {}, )"
                     R"("distinct_bytes_read": {}, "distinct_bytes_written": {}, "kinds": [{}]}})",
                     launch.kernel.name, launch.grid.volume(), launch.block.volume(),
                     launch.sharedBytes(), counters.distinctBytesRead,
                     counters.distinctBytesWritten, fmt::join(kinds, ", "));
}

}  // namespace salicon::gpusim
