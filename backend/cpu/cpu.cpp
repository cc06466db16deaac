#include "backend/cpu/cpu.h"

#include <array>

#include "backend/cpu/kernels/templates.h"
#include "backend/cpu/kernels/vector_tiles_candidates.h"
#include "backend/cpu/winograd_cost.h"

namespace salicon {
namespace {

constexpr std::array kCpuTemplates{
#define TEMPLATE(name) &cpu::name,
#include "backend/cpu/kernels/templates.def"
#undef TEMPLATE
};

}  // namespace

TargetHooks targetHooks(const CpuTarget& target) {
  TargetHooks hooks;
  hooks.candidates = [&](const KernelRequest& request) {
    return candidatesFrom<CpuTarget>(kCpuTemplates, request, target, cpu::rooflineOf(target));
  };
  hooks.winogradTile = [&](Value node) { return cpu::chooseWinogradTile(node, target); };
  hooks.multipliesBytes = [&](Value contract) {
    return cpu::multipliesBytes(Matmul(contract), target);
  };
  return hooks;
}

void lower(Lowering& lowering, const KernelCandidate& candidate, const CpuTarget& target) {
  lowerWith<CpuTarget>(kCpuTemplates, lowering, candidate, target);
}

}  // namespace salicon
