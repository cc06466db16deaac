#include "tools/gpusim/state/warp.h"

namespace salicon::gpusim {
namespace {

Error errorAt(const Warp& warp, CUresult code, const Instruction& instruction, uint32_t lane,
              std::string_view what) {
  const Launch& launch = warp.block->launch;
  return {code, fmt::format("{}\n  in kernel '{}', PTX line {}, {}", what, launch.kernel.name,
                            instruction.line,
                            launch.describeThread(warp.block->number, warp.index * kLanes + lane))};
}

}  // namespace

void Warp::fault(CUresult code, const Instruction& instruction, uint32_t lane,
                 std::string_view what) const {
  throw errorAt(*this, code, instruction, lane, what);
}

void Warp::reportHazard(CUresult code, const Instruction& instruction, uint32_t lane,
                        std::string_view what) const {
  if (!block->hazard) block->hazard = errorAt(*this, code, instruction, lane, what);
}

}  // namespace salicon::gpusim
