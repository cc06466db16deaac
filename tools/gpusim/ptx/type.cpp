#include "tools/gpusim/ptx/type.h"

#include <utility>

namespace salicon::gpusim {
namespace {

constexpr std::pair<std::string_view, Type> kTypes[] = {
    {"f32", kF32},
    {"s32", {Type::Signed, 32}},
    {"u32", kU32},
    {"b32", {Type::Bits, 32}},
    {"f64", kF64},
    {"s64", {Type::Signed, 64}},
    {"u64", kU64},
    {"b64", {Type::Bits, 64}},
    {"f16", {Type::Float, 16}},
    {"s16", {Type::Signed, 16}},
    {"u16", {Type::Unsigned, 16}},
    {"b16", {Type::Bits, 16}},
    {"s8", {Type::Signed, 8}},
    {"u8", {Type::Unsigned, 8}},
    {"b8", {Type::Bits, 8}},
    {"pred", kPredicate},
    {"f16x2", {Type::Float, 16, 2}},
    {"bf16", {Type::BrainFloat, 16}},
    {"bf16x2", {Type::BrainFloat, 16, 2}},
    {"tf32", {Type::TensorFloat, 32}},
    {"e4m3", {Type::E4M3, 8}},
    {"e4m3x2", {Type::E4M3, 8, 2}},
    {"e5m2", {Type::E5M2, 8}},
    {"e5m2x2", {Type::E5M2, 8, 2}},
};

constexpr std::pair<std::string_view, Space> kSpaces[] = {
    {"global", Space::Global},
    {"shared", Space::Shared},
    {"shared::cta", Space::Shared},
    {"param", Space::Parameter},
    {"param::entry", Space::Parameter},
    {"param::func", Space::Parameter},
    {"local", Space::Local},
    {"const", Space::Constant},
};

}  // namespace

std::optional<Type> typeNamed(std::string_view name) {
  for (const auto& [known, type] : kTypes) {
    if (known == name) return type;
  }
  return std::nullopt;
}

std::optional<Space> spaceNamed(std::string_view name) {
  for (const auto& [known, space] : kSpaces) {
    if (known == name) return space;
  }
  return std::nullopt;
}

}  // namespace salicon::gpusim
