#include "backend/common/mapping.h"

namespace salicon {

std::vector<ScatteredAccess> scatteredAccessesOf(kernel::Builder& b, const Mapping& mapping,
                                                 int threads) {
  const kernel::Kernel trial = b.dryRun([&] { launchAll(b, {mapping}, threads); });
  std::vector<ScatteredAccess> accesses;
  kernel::forEachStatement(trial.body, [&](const kernel::Statement& statement) {
    if (statement.as<kernel::Join>()) accesses.push_back({0, statement.lanes()});
    for (const kernel::Address& address : kernel::addressesOf(statement)) {
      const std::optional<int64_t> stride =
          strideOf(address.offset, kernel::lane(statement.lanes()));
      const kernel::Array& array = trial.arrays[address.array];
      if (array.space == kernel::Space::Global && stride != 0 && stride != 1)
        accesses.push_back({address.offset, statement.lanes(), bytesOf(array.dtype)});
    }
  });
  return accesses;
}

void launchAll(kernel::Builder& b, const std::vector<Mapping>& mappings, int threads) {
  Expr total = 0;
  for (const Mapping& mapping : mappings) total = total + mapping.tasks;
  b.launch(total, threads);
  if (mappings.size() == 1) return mappings[0].build(b.task());
  Expr first = 0;
  for (const Mapping& mapping : mappings) {
    const Expr task = b.task() - first;
    b.when(both(lessEqual(0, task), less(task, mapping.tasks)),
           [&] { mapping.build(b.bind("part", task, mapping.tasks)); });
    first = first + mapping.tasks;
  }
}

}  // namespace salicon
