#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "ir/plan/target.h"
#include "ir/types/type.h"

// The words that `--precision` and `--io-type` take, for reading the flags and for spelling them.
namespace salicon {

template <typename Meaning>
struct FlagWord {
  std::string_view word;
  Meaning meaning;
};

inline constexpr auto kPrecisions = std::to_array<FlagWord<Precision>>({
    {"model", Precision::Model},
    {"tf32", Precision::TF32},
    {"fp16", Precision::FP16},
    {"bf16", Precision::BF16},
});

inline constexpr auto kPortTypes = std::to_array<FlagWord<DType>>({
    {"fp16", DType::F16},
    {"bf16", DType::BF16},
    {"fp32", DType::F32},
});

/// The table has the meaning.
template <typename Meaning>
std::string_view wordFor(Meaning meaning, const auto& table) {
  return std::ranges::find(table, meaning, &FlagWord<Meaning>::meaning)->word;
}

}  // namespace salicon
