#include "backend/cpu/kernels/runs.h"

#include <algorithm>

namespace salicon::cpu {

using kernel::Builder;

int lanesFor(const CpuTarget& target, int64_t extent) {
  int lanes = target.vectorBytes / 4;
  while (lanes > 4 && lanes / 2 >= extent) lanes /= 2;
  return lanes;
}

Runs::Runs(const Shape& box, size_t mergedAxes, const CpuTarget& target)
    : outer(box.begin(), box.end() - mergedAxes),
      merged(box.end() - mergedAxes, box.end()),
      length(elementCount(merged)),
      lanes(length == 1 ? 1 : lanesFor(target, length.bounds().max)) {}

Runs Runs::widened(int mostRegisters) const {
  // A masked last vector may cost as much as a whole one.
  constexpr int64_t kFewestBeforeAMask = 4;
  Runs wide = *this;
  for (int registers = mostRegisters; registers > 1; registers /= 2) {
    wide.lanes = lanes * registers;
    if (lanes > 1 && (isMultipleOf(length, wide.lanes) ||
                      upperBound(length) >= kFewestBeforeAMask * wide.lanes)) {
      return wide;
    }
  }
  return *this;
}

MaskedIndex Runs::select(Coordinates outerPosition, Expr index, bool isWhole) const {
  const Expr along = index * lanes + kernel::lane(lanes);
  for (Expr coordinate : unflatten(along, merged)) outerPosition.push_back(coordinate);
  return {std::move(outerPosition), isWhole ? always() : less(along, length), lanes};
}

void Runs::walk(Builder& b, const Coordinates& outerPosition, Expr first, Expr count,
                const std::function<void(const MaskedIndex&)>& body) const {
  const Expr whole = floorDiv(length, lanes);
  b.loop("vector", min(count, whole - first),
         [&](Expr i) { body(select(outerPosition, first + i, true)); });
  b.when(both(less(0, mod(length, lanes)), less(whole, first + count)),
         [&] { body(select(outerPosition, whole, false)); });
}

Mapping overUnits(Builder& b, Shape units, int64_t operationsPerUnit,
                  const std::function<void(const Coordinates&)>& body) {
  const int64_t wanted = std::max<int64_t>(kTaskOperations / operationsPerUnit, 1);
  const bool byRows = !units.empty() && upperBound(units.back()) * 4 >= wanted;
  const Shape row(byRows ? units.end() - 1 : units.begin(), units.end());
  units.resize(units.size() - row.size());
  const Expr length = elementCount(row);
  const int64_t chunk = tilesIn(upperBound(length), tilesIn(upperBound(length), wanted));
  units.push_back(ceilDiv(length, chunk));
  return {elementCount(units), [=, &b](Expr task) {
            Coordinates outer = unflatten(task, units);
            const Expr first = outer.back() * chunk;
            outer.pop_back();
            b.loop("unit", min(chunk, length - first), [&](Expr i) {
              Coordinates position = outer;
              for (Expr coordinate : unflatten(first + i, row)) position.push_back(coordinate);
              body(position);
            });
          }};
}

}  // namespace salicon::cpu
