// Comparisons and selection.
#include <cmath>
#include <limits>
#include <utility>

#include "tools/gpusim/builder/lanewise.h"
#include "tools/gpusim/instructions/floating.h"
#include "tools/gpusim/instructions/instructions.h"

namespace salicon::gpusim {
namespace {

// Two values stand in exactly one of these relations. A comparison is the set that it accepts.
constexpr uint32_t kLess = 1;
constexpr uint32_t kEqual = 2;
constexpr uint32_t kGreater = 4;
constexpr uint32_t kUnordered = 8;

constexpr std::pair<std::string_view, uint32_t> kComparisons[] = {
    {"eq", kEqual},
    {"ne", kLess | kGreater},
    {"lt", kLess},
    {"le", kLess | kEqual},
    {"gt", kGreater},
    {"ge", kGreater | kEqual},
    {"lo", kLess},
    {"ls", kLess | kEqual},
    {"hi", kGreater},
    {"hs", kGreater | kEqual},
    {"equ", kEqual | kUnordered},
    {"neu", kLess | kGreater | kUnordered},
    {"ltu", kLess | kUnordered},
    {"leu", kLess | kEqual | kUnordered},
    {"gtu", kGreater | kUnordered},
    {"geu", kGreater | kEqual | kUnordered},
    {"num", kLess | kEqual | kGreater},
    {"nan", kUnordered},
};

/// What setp and set have in common: `(a compared with b) combined with c`.
class Comparison {
 public:
  Comparison(Operation& operation, Type type)
      : operation_(operation),
        type_(type),
        accepted_(takeAccepted(operation)),
        flushes_(operation.take("ftz")),
        combiner_(operation.takeOneOf({"and", "or", "xor"})) {}

  Value compute(uint32_t element, bool inverted = false) const {
    const auto compare = []<typename T>(T a, T b, uint32_t accepted) {
      const uint32_t relation =
          (a < b ? kLess : 0) | (a == b ? kEqual : 0) | (a > b ? kGreater : 0);
      return ((relation == 0 ? kUnordered : relation) & accepted) != 0;
    };
    const Value result =
        operation_.compute(type_.isFloat() ? forFloat(type_, compare) : forInteger(type_, compare),
                           {read(1, element), read(2, element),
                            operation_.constant(inverted ? ~accepted_ : accepted_)});
    if (!combiner_) return result;
    const Lanewise kCombiners[] = {lanewise([](uint32_t a, uint32_t b) { return a & b; }),
                                   lanewise([](uint32_t a, uint32_t b) { return a | b; }),
                                   lanewise([](uint32_t a, uint32_t b) { return a ^ b; })};
    return operation_.compute(kCombiners[*combiner_], {result, operation_.read(3, kPredicate)});
  }

 private:
  static uint32_t takeAccepted(Operation& operation) {
    for (const auto& [name, accepted] : kComparisons) {
      if (operation.take(name)) return accepted;
    }
    refuse("its comparison is not implemented");
  }

  Value read(size_t index, uint32_t element) const {
    if (!type_.isFloat()) return readInteger(operation_, index, type_);
    Value value = operation_.read(index, type_);
    if (flushes_) value = flushSubnormals(operation_.builder(), value, type_);
    return widenFloat(operation_.builder(), value, type_, element, kF32);
  }

  Operation& operation_;
  Type type_;
  uint32_t accepted_;
  bool flushes_;
  std::optional<size_t> combiner_;
};

Value select(Operation& operation, Type type, Value ifSet, Value ifClear, Value predicate) {
  const auto choose = []<typename T>(T a, T b, uint32_t bit) { return bit != 0 ? a : b; };
  return operation.compute(forBits(type, choose), {ifSet, ifClear, predicate});
}

void decodeSetPredicate(Operation& operation) {
  const Type type = operation.takeType();
  const Comparison comparison(operation, type);
  const std::span<const ptx::Operand> targets = operation.elements(0);
  const Value first = comparison.compute(0);
  if (targets.size() > 1) {
    operation.write(targets[1], kPredicate,
                    type.elements == 2 ? comparison.compute(1) : comparison.compute(0, true));
  }
  operation.write(targets[0], kPredicate, first);
}

void decodeSet(Operation& operation) {
  const Type result = operation.takeType();
  const Type type = operation.takeType();
  const Comparison comparison(operation, type);
  const uint32_t truth = !result.isFloat()                 ? ~0U
                         : result == kF32                  ? std::bit_cast<uint32_t>(1.0F)
                         : result.kind == Type::BrainFloat ? nearestBrain(1)
                                                           : nearestHalf(1);
  const auto compute = [&](uint32_t element) {
    return select(operation, kU32, operation.constant(truth), operation.constant(0),
                  comparison.compute(element));
  };
  const Value low = compute(0);
  operation.write(result,
                  type.elements == 2 ? packHalves(operation.builder(), low, compute(1)) : low);
}

void decodeSelect(Operation& operation) {
  const Type type = operation.takeType();
  operation.write(type, select(operation, type, operation.read(1, type), operation.read(2, type),
                               operation.read(3, kPredicate)));
}

void decodeTest(Operation& operation) {
  // Bit n of each set stands for the class with index n below. PTX counts zero as normal.
  const auto test = []<typename T>(T x, uint32_t classes) {
    const bool isSubnormal = x != 0 && std::fabs(x) < std::numeric_limits<T>::min();
    return (classes >> (std::isnan(x) ? 3 : std::isinf(x) ? 2 : isSubnormal ? 1 : 0) & 1) != 0;
  };
  constexpr uint32_t kClasses[] = {0b0001, 0b0010, 0b0100, 0b1000, 0b0011, 0b0111};
  const size_t which =
      operation.requireOneOf({"normal", "subnormal", "infinite", "notanumber", "finite", "number"});
  const Type type = operation.takeType();
  operation.write(kPredicate,
                  operation.compute(forFloat(type, test), {operation.read(1, type),
                                                           operation.constant(kClasses[which])}));
}

}  // namespace

Opcodes compareOpcodes() {
  return {{"setp", decodeSetPredicate},
          {"set", decodeSet},
          {"selp", decodeSelect},
          {"testp", decodeTest}};
}

}  // namespace salicon::gpusim
