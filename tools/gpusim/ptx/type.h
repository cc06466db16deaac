#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace salicon::gpusim {

enum class Space : uint8_t { Generic, Global, Constant, Shared, Local, Parameter };

/// A PTX fundamental type, such as s32 or f16x2.
struct Type {
  enum Kind : uint8_t {
    Bits,
    Unsigned,
    Signed,
    Predicate,
    Float,
    BrainFloat,
    TensorFloat,
    E4M3,
    E5M2
  };

  Kind kind = Bits;
  uint8_t bits = 32;  ///< Of one element.
  uint8_t elements = 1;

  uint32_t bytes() const { return bits * elements / 8; }
  bool isWide() const { return bits == 64; }
  bool isSigned() const { return kind == Signed; }
  bool isFloat() const { return kind >= Float; }
  bool isHalf() const { return isFloat() && bits == 16; }
  bool isFloat8() const { return isFloat() && bits == 8; }
  bool operator==(const Type&) const = default;
};

constexpr Type kPredicate{Type::Predicate, 1};
constexpr Type kU32{Type::Unsigned, 32};
constexpr Type kU64{Type::Unsigned, 64};
constexpr Type kF32{Type::Float, 32};
constexpr Type kF64{Type::Float, 64};

/// Names come without their leading dot.
std::optional<Type> typeNamed(std::string_view name);
std::optional<Space> spaceNamed(std::string_view name);

}  // namespace salicon::gpusim
