#include "backend/common/loop_counters.h"

#include <algorithm>

namespace salicon {
namespace {

/// The statements that bind `index`, whose values have the ids from `id` on.
kernel::Block bindIndex(Expr index, Expr given, kernel::ArrayId counter, int id) {
  const kernel::SsaValue loaded{id, DType::I64};
  const kernel::SsaValue passed{id + 1, DType::I64};
  const kernel::SsaValue sum{id + 2, DType::I64};
  return {{kernel::Load{{counter, 0, less(given, 0)}}, {}, loaded},
          {kernel::Index{max(given, 0)}, {}, passed},
          {kernel::Compute{Opcode::Add}, {loaded, passed}, sum},
          {kernel::Bind{index, 0}, {sum}}};
}

void readCounter(kernel::Kernel& kernel, Expr index, kernel::ArrayId counter) {
  const auto parameter = std::ranges::find_if(kernel.parameters, [&](const auto& each) {
    const auto* dimension = std::get_if<kernel::DimensionParameter>(&each);
    return dimension && dimension->symbol == index;
  });
  // As late as can be, which is after any wait for the kernel before.
  const auto firstUse = std::ranges::find_if(kernel.body, [&](const kernel::Statement& statement) {
    return kernel::symbolsUsedIn({statement}).contains(index);
  });
  const auto inMap = [&](const kernel::TensorMap& map) {
    const auto has = [&](Expr expr) { return expr.dependsOn(index); };
    return has(map.start) || std::ranges::any_of(map.extents, has) ||
           std::ranges::any_of(map.strides, has);
  };
  // The host must know an index that sizes the launch, so such a loop stays with it.
  if (parameter == kernel.parameters.end() || firstUse == kernel.body.end() ||
      kernel.tasks.dependsOn(index) || std::ranges::any_of(kernel.tensorMaps, inMap)) {
    return;
  }
  const Expr given = Expr::symbol("given " + index.name(), {-1, index.bounds().max});
  *parameter = kernel::DimensionParameter{given};
  const kernel::Block binding = bindIndex(index, given, counter, lastValueId(kernel) + 1);
  kernel.body.insert(firstUse, binding.begin(), binding.end());
  kernel::verify(kernel);
}

}  // namespace

std::vector<kernel::ArrayId> declareCounters(kernel::Builder& b, const Launch& launch) {
  std::vector<kernel::ArrayId> arrays(launch.counters.size());
  for (kernel::ArrayId& array : arrays) array = b.addBuffer("counter", DType::I64);
  return arrays;
}

void readCounters(kernel::Kernel& kernel, const Launch& launch,
                  const std::vector<kernel::ArrayId>& arrays) {
  for (size_t i = 0; i < arrays.size(); ++i)
    readCounter(kernel, launch.counters[i].index, arrays[i]);
}

}  // namespace salicon
