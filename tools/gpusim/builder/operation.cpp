#include "tools/gpusim/builder/operation.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "tools/gpusim/builder/arithmetic.h"
#include "tools/gpusim/error.h"

namespace salicon::gpusim {
namespace {

constexpr std::pair<std::string_view, Special> kSpecials[] = {
    {"%tid", Special::ThreadIndex},
    {"%ntid", Special::BlockSize},
    {"%ctaid", Special::BlockIndex},
    {"%nctaid", Special::GridSize},
    {"%cluster_ctaid", Special::BlockInCluster},
    {"%cluster_nctaid", Special::ClusterSize},
    {"%clusterid", Special::ClusterIndex},
    {"%nclusterid", Special::ClusterGridSize},
    {"%cluster_ctarank", Special::RankInCluster},
    {"%cluster_nctarank", Special::BlocksInCluster},
    {"%laneid", Special::Lane},
    {"%warpid", Special::WarpIndex},
    {"%lanemask_eq", Special::LaneMaskEqual},
    {"%lanemask_lt", Special::LaneMaskBelow},
    {"%lanemask_le", Special::LaneMaskAtMost},
    {"%lanemask_gt", Special::LaneMaskAbove},
    {"%lanemask_ge", Special::LaneMaskAtLeast},
    {"%dynamic_smem_size", Special::DynamicSharedBytes},
};

constexpr std::string_view kMemoryHints[] = {"weak", "volatile", "ca", "cg", "cs",
                                             "lu",   "cv",       "wb", "wt"};

std::optional<Special> specialNamed(std::string_view name) {
  int axis = 0;
  if (name.ends_with(".x") || name.ends_with(".y") || name.ends_with(".z")) {
    axis = name.back() - 'x';
    name.remove_suffix(2);
  }
  for (const auto& [known, special] : kSpecials) {
    if (known == name) return static_cast<Special>(static_cast<int>(special) + axis);
  }
  return std::nullopt;
}

/// Removes the first modifier that `parse` accepts, and returns what it made of it.
template <typename Parse>
auto takeFirst(std::vector<std::string_view>& modifiers, Parse parse) -> decltype(parse("")) {
  for (auto modifier = modifiers.begin(); modifier != modifiers.end(); ++modifier) {
    if (const auto parsed = parse(*modifier)) {
      modifiers.erase(modifier);
      return parsed;
    }
  }
  return {};
}

}  // namespace

void refuse(std::string_view reason) { fail(CUDA_ERROR_INVALID_PTX, "{}", reason); }

Operation::Operation(const ptx::Statement& statement, const Symbols& symbols, Builder& builder)
    : statement_(statement), symbols_(symbols), builder_(builder) {
  std::string_view rest = statement.name;
  name_ = rest.substr(0, rest.find('.'));
  rest.remove_prefix(name_.size());
  while (!rest.empty()) {
    rest.remove_prefix(1);
    modifiers_.push_back(rest.substr(0, rest.find('.')));
    rest.remove_prefix(modifiers_.back().size());
  }
}

bool Operation::take(std::string_view modifier) {
  return takeFirst(modifiers_, [&](std::string_view present) { return present == modifier; });
}

void Operation::require(std::string_view modifier) { requireOneOf({modifier}); }

std::optional<size_t> Operation::takeOneOf(std::initializer_list<std::string_view> modifiers) {
  for (size_t index = 0; index < modifiers.size(); ++index) {
    if (take(modifiers.begin()[index])) return index;
  }
  return std::nullopt;
}

size_t Operation::requireOneOf(std::initializer_list<std::string_view> modifiers) {
  const std::optional<size_t> found = takeOneOf(modifiers);
  if (!found) refuse("this form is not implemented");
  return *found;
}

Type Operation::takeType() {
  const std::optional<Type> type = takeFirst(modifiers_, typeNamed);
  if (!type) refuse("its type is not implemented");
  return *type;
}

Space Operation::takeSpace() { return takeFirst(modifiers_, spaceNamed).value_or(Space::Generic); }

void Operation::takeMemoryHints() {
  std::erase_if(modifiers_, [](std::string_view modifier) {
    return modifier.starts_with("L1") || modifier.starts_with("L2") ||
           std::ranges::count(kMemoryHints, modifier) != 0;
  });
}

bool Operation::hasFloatType() const {
  return !modifiers_.empty() && typeNamed(modifiers_.back()).value_or(kU32).isFloat();
}

void Operation::checkAllTaken() const {
  if (!modifiers_.empty()) refuse(fmt::format("'.{}' is not implemented", modifiers_.front()));
}

const ptx::Operand& Operation::operand(size_t index) const {
  if (index >= operandCount()) refuse("an operand is missing");
  return statement_.operands[index];
}

std::span<const ptx::Operand> Operation::elements(size_t index) const {
  const ptx::Operand& whole = operand(index);
  if (whole.kind != ptx::Operand::List) return {&whole, 1};
  if (whole.elements.empty()) refuse("a list is empty");
  return whole.elements;
}

bool Operation::isPredicate(size_t index) const {
  const std::optional<Register> found = findRegister(operand(index).name);
  return found && found->type == kPredicate;
}

uint64_t Operation::literal(size_t index) const {
  if (operand(index).kind != ptx::Operand::Integer) refuse("an operand must be a literal");
  return operand(index).value;
}

std::optional<Register> Operation::findRegister(std::string_view name) const {
  if (const Register* single = symbols_.find(&Symbols::registers, name)) return *single;
  const size_t digits = name.find_last_not_of("0123456789") + 1;
  const RegisterRange* range = symbols_.find(&Symbols::ranges, name.substr(0, digits));
  uint32_t number = ~0U;
  std::from_chars(name.data() + digits, name.data() + name.size(), number);
  if (!range || number >= range->count) return std::nullopt;
  return Register{range->first.row + number * Register::rowsFor(range->first.type),
                  range->first.type};
}

Value Operation::readName(std::string_view name) {
  if (const std::optional<Register> found = findRegister(name)) return found->value();
  if (const VariableSymbol* variable = symbols_.find(&Symbols::variables, name)) {
    return variable->space == Space::Shared ? builder_.sharedAddress(*variable->declaration)
                                            : builder_.wideConstant(variable->address);
  }
  if (const std::optional<Special> special = specialNamed(name)) return builder_.special(*special);
  refuse(fmt::format("'{}' is unknown", name));
}

Value Operation::read(const ptx::Operand& operand, Type type) {
  if (operand.kind >= ptx::Operand::Address) refuse("an operand must be a single value");
  if (operand.kind != ptx::Operand::Name) {
    const uint64_t bits = operand.bitsAs(type);
    return type.isWide() ? builder_.wideConstant(bits) : builder_.constant(bits);
  }
  Value value = readName(operand.name);
  if (operand.negated) value = invertPredicate(builder_, value);
  if (operand.value != 0) value = addOffset(builder_, value, operand.value);
  if (type.isWide() && !value.isWide()) refuse("an operand is not 64 bits wide");
  return type.isWide() ? value : value.lowHalf();
}

Address Operation::address(size_t index, Space space) {
  const ptx::Operand& written = operand(index);
  if (written.kind != ptx::Operand::Address) refuse("an operand must be an address");
  Value base = written.name.empty() ? constant(0) : readName(written.name);
  if (!base.isWide()) base.high = constant(0).low;
  const VariableSymbol* variable = symbols_.find(&Symbols::variables, written.name);
  return {base, static_cast<int64_t>(written.value), variable ? variable->space : space};
}

Value Operation::destination(const ptx::Operand& operand, Type type) {
  if (operand.name == "_") return {builder_.newRows(1), builder_.newRows(1)};
  const std::optional<Register> found = findRegister(operand.name);
  if (!found || operand.kind != ptx::Operand::Name) refuse("its destination is not a register");
  if (type.isWide() && !found->type.isWide()) refuse("its destination is not 64 bits wide");
  return found->value();
}

void Operation::write(const ptx::Operand& operand, Type type, Value value) {
  const Value target = destination(operand, type);
  if (target.isWide() && !value.isWide()) value = extendTo64(builder_, value, type);
  builder_.assign(target, value);
}

}  // namespace salicon::gpusim
