// Turns a scalar lambda into a handler for a whole warp:
//
//   lanewise([](uint64_t bits, uint32_t count) { return count < 64 ? bits << count : 0; })
//
// The lambda's signature says how many rows each operand has and how its bits are read.
#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "tools/gpusim/builder/builder.h"
#include "tools/gpusim/state/vectorise.h"
#include "tools/gpusim/state/warp.h"

namespace salicon::gpusim {
namespace detail {

template <typename T>
constexpr size_t kRowsOf = sizeof(T) == 8 ? 2 : 1;

template <typename T>
T readLane(const uint32_t* const* rows, uint32_t lane) {
  if constexpr (sizeof(T) == 8) {
    return std::bit_cast<T>(uint64_t{rows[1][lane]} << 32 | rows[0][lane]);
  } else {
    return std::bit_cast<T>(rows[0][lane]);
  }
}

template <typename T>
void writeLane(uint32_t* const* rows, uint32_t lane, T value) {
  if constexpr (sizeof(T) == 8) {
    rows[0][lane] = std::bit_cast<uint64_t>(value);
    rows[1][lane] = std::bit_cast<uint64_t>(value) >> 32;
  } else if constexpr (std::is_same_v<T, bool>) {
    rows[0][lane] = value ? 1 : 0;
  } else {
    rows[0][lane] = std::bit_cast<uint32_t>(value);
  }
}

template <typename Function, typename Indices, typename Result, typename... Inputs>
struct Loop;

template <typename Function, size_t... Index, typename Result, typename... Inputs>
struct Loop<Function, std::index_sequence<Index...>, Result, Inputs...> {
  template <size_t Input>
  static constexpr size_t kSlotOf = (kRowsOf<Result> + ... + (Index < Input ? kRowsOf<Inputs> : 0));

  static void run(Warp& warp, const Instruction& instruction) {
    constexpr size_t kRows = kSlotOf<sizeof...(Inputs)>;
    uint32_t* rows[kRows];
    SALICON_UNROLL
    for (size_t slot = 0; slot < kRows; ++slot)
      rows[slot] = warp.rows[instruction.rows[slot]].data();
    SALICON_LANE_LOOP
    for (uint32_t lane = 0; lane < kLanes; ++lane) {
      writeLane(rows, lane, Function()(readLane<Inputs>(rows + kSlotOf<Index>, lane)...));
    }
  }

  static Lanewise describe() {
    return {vectorised<run>(), sizeof...(Inputs), (((kRowsOf<Inputs> - 1) << Index) | ...),
            kRowsOf<Result> == 2};
  }
};

template <typename Function, typename Result, typename... Inputs>
Lanewise describe(Result (Function::*)(Inputs...) const) {
  return Loop<Function, std::index_sequence_for<Inputs...>, Result, Inputs...>::describe();
}

}  // namespace detail

template <typename Function>
Lanewise lanewise(Function /*unused*/) {
  return detail::describe(&Function::operator());
}

// The rest take a lambda with one template parameter, and choose it from a PTX type. Integers
// narrower than 32 bits are computed in 32, and 16-bit floats in a wider float.

template <typename T, typename Function>
Lanewise lanewiseAs(Function /*unused*/) {
  return detail::describe(&Function::template operator()<T>);
}

template <typename Function>
Lanewise forBits(Type type, Function function) {
  return type.isWide() ? lanewiseAs<uint64_t>(function) : lanewiseAs<uint32_t>(function);
}

template <typename Function>
Lanewise forInteger(Type type, Function function) {
  if (!type.isSigned()) return forBits(type, function);
  return type.isWide() ? lanewiseAs<int64_t>(function) : lanewiseAs<int32_t>(function);
}

template <typename Function>
Lanewise forFloat(Type type, Function function) {
  return type.isWide() ? lanewiseAs<double>(function) : lanewiseAs<float>(function);
}

template <typename T>
constexpr uint32_t kBitsOf = sizeof(T) * 8;

}  // namespace salicon::gpusim
