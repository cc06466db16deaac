// PTX as written. Every string_view points into the parsed text.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "tools/gpusim/ptx/type.h"

namespace salicon::gpusim::ptx {

struct Operand {
  enum Kind : uint8_t {
    Name,     ///< `name`, `!name` or `name+value`
    Integer,  ///< `value`
    Single,   ///< `value` holds the bits of a float
    Double,   ///< `value` holds the bits of a double
    Address,  ///< `[name+value]`, `[value]` or `[name, {elements}]`
    List,     ///< `{a, b}`, `(a, b)` or `a|b`
  };

  Kind kind = Name;
  bool negated = false;
  std::string_view name;
  uint64_t value = 0;
  std::vector<Operand> elements;

  /// The bits of a literal when it is read as `type`.
  uint64_t bitsAs(Type type) const;
};

struct Variable {
  std::string_view name;
  Space space = Space::Global;
  Type type;
  uint32_t alignment = 1;
  uint64_t bytes = 0;  ///< 0 for the unsized array that names dynamic shared memory.
  std::vector<Operand> initializer;
};

/// One register, or `count` of them named `name` and a number.
struct Registers {
  std::string_view name;
  Type type;
  std::optional<uint32_t> count;
};

struct Scope;

struct Statement {
  enum Kind : uint8_t { Instruction, Label, BranchTargets, Nested };

  Kind kind = Instruction;
  uint32_t line = 0;
  std::string_view name;  ///< An opcode with its modifiers, or a label.
  std::optional<Operand> guard;
  std::vector<Operand> operands;
  std::unique_ptr<Scope> scope;
};

struct Scope {
  std::vector<Registers> registers;
  std::vector<Variable> variables;
  std::vector<Statement> statements;
};

struct Function {
  std::string_view name;
  bool isKernel = false;
  std::vector<Variable> results;
  std::vector<Variable> parameters;
  std::optional<uint32_t> maxThreads;
  std::optional<uint32_t> maxRegisters;
  uint32_t minBlocksPerMultiprocessor = 1;
  std::array<uint32_t, 3> clusterSize{1, 1, 1};
  Scope body;
};

struct Module {
  int architecture = 0;     ///< 80 for `.target sm_80`.
  bool isSpecific = false;  ///< For that architecture alone, as `.target sm_90a` is.
  std::vector<Variable> variables;
  std::vector<Function> functions;  ///< Definitions only.
};

/// Throws an Error that names the line of anything that it cannot read.
Module parse(std::string_view text);

}  // namespace salicon::gpusim::ptx
