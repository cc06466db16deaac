#include <algorithm>
#include <bit>
#include <charconv>
#include <utility>

#include "tools/gpusim/ptx/lexer.h"
#include "tools/gpusim/ptx/syntax.h"

namespace salicon::gpusim::ptx {
namespace {

std::string_view parseName(Lexer& lexer) {
  if (!lexer.atName()) lexer.expected("a name");
  return lexer.next();
}

template <typename Number, typename... Base>
Number readDigits(const Lexer& lexer, std::string_view digits, Base... base) {
  Number number{};
  const auto [stop, error] =
      std::from_chars(digits.data(), digits.data() + digits.size(), number, base...);
  if (stop != digits.data() + digits.size() || error != std::errc()) lexer.expected("a number");
  return number;
}

Operand readLiteral(const Lexer& lexer) {
  std::string_view text = lexer.peek();
  if (text.ends_with('U')) text.remove_suffix(1);
  const auto integer = [&](size_t prefix, int base) {
    return readDigits<uint64_t>(lexer, text.substr(prefix), base);
  };
  const char radix = text.size() > 1 && text[0] == '0' ? static_cast<char>(text[1] | ' ') : '\0';
  if (radix == 'f') return {.kind = Operand::Single, .value = integer(2, 16)};
  if (radix == 'd') return {.kind = Operand::Double, .value = integer(2, 16)};
  if (radix == 'x') return {.kind = Operand::Integer, .value = integer(2, 16)};
  if (radix == 'b') return {.kind = Operand::Integer, .value = integer(2, 2)};
  if (text.find('.') != std::string_view::npos) {
    return {.kind = Operand::Double,
            .value = std::bit_cast<uint64_t>(readDigits<double>(lexer, text))};
  }
  return {.kind = Operand::Integer, .value = integer(0, radix == '\0' ? 10 : 8)};
}

Operand parseLiteral(Lexer& lexer) {
  const bool negative = lexer.accept("-");
  Operand literal = readLiteral(lexer);
  lexer.next();
  if (negative && literal.kind == Operand::Integer) literal.value = -literal.value;
  if (negative && literal.kind == Operand::Single) literal.value ^= uint64_t{1} << 31;
  if (negative && literal.kind == Operand::Double) literal.value ^= uint64_t{1} << 63;
  return literal;
}

uint64_t parseInteger(Lexer& lexer) { return parseLiteral(lexer).value; }

Operand parseNameOrLiteral(Lexer& lexer) {
  if (lexer.atNumber() || lexer.peek() == "-") return parseLiteral(lexer);
  if (lexer.accept("WARP_SZ")) return {.kind = Operand::Integer, .value = 32};
  Operand operand{.negated = lexer.accept("!"), .name = parseName(lexer)};
  if (operand.name == "generic" && lexer.accept("(")) {
    operand.name = parseName(lexer);
    lexer.expect(")");
  }
  if (lexer.accept("+") || lexer.peek() == "-") operand.value = parseInteger(lexer);
  return operand;
}

std::vector<Operand> parseOperands(Lexer& lexer, std::string_view closer);

Operand parseOperand(Lexer& lexer) {
  if (lexer.accept("{")) return {.kind = Operand::List, .elements = parseOperands(lexer, "}")};
  if (lexer.accept("(")) return {.kind = Operand::List, .elements = parseOperands(lexer, ")")};
  const bool isAddress = lexer.accept("[");
  Operand operand = parseNameOrLiteral(lexer);
  if (isAddress) {
    operand.kind = Operand::Address;
    if (lexer.accept(",")) operand.elements = parseOperand(lexer).elements;
    lexer.expect("]");
  } else if (lexer.accept("|")) {
    return {.kind = Operand::List, .elements = {operand, parseNameOrLiteral(lexer)}};
  }
  return operand;
}

std::vector<Operand> parseOperands(Lexer& lexer, std::string_view closer) {
  std::vector<Operand> operands;
  if (lexer.accept(closer)) return operands;
  operands.reserve(4);
  do {
    operands.push_back(parseOperand(lexer));
  } while (lexer.accept(","));
  lexer.expect(closer);
  return operands;
}

/// The name of the directive that comes next, or nothing if another kind of token does.
std::string_view peekDirective(const Lexer& lexer) {
  return lexer.peek().starts_with('.') ? lexer.peek().substr(1) : std::string_view();
}

Type parseType(Lexer& lexer) {
  const std::optional<Type> type = typeNamed(peekDirective(lexer));
  if (!type) lexer.expected("a type");
  lexer.next();
  return *type;
}

Variable parseVariable(Lexer& lexer) {
  const std::optional<Space> space = spaceNamed(peekDirective(lexer));
  if (!space) lexer.expected("a declaration");
  lexer.next();
  Variable variable{.space = *space};
  const uint64_t alignment = lexer.accept(".align") ? parseInteger(lexer) : 1;
  variable.type = parseType(lexer);
  variable.bytes = variable.type.bytes();
  variable.alignment = std::max<uint64_t>({1, alignment, variable.bytes});
  // What follows `.ptr` describes the memory that a parameter points to, not the parameter.
  if (lexer.accept(".ptr")) {
    while (!lexer.atName()) lexer.next();
  }
  variable.name = parseName(lexer);
  while (lexer.accept("[")) {
    variable.bytes *= lexer.peek() == "]" ? 0 : parseInteger(lexer);
    lexer.expect("]");
  }
  if (lexer.accept("=")) {
    variable.initializer =
        lexer.accept("{") ? parseOperands(lexer, "}") : std::vector{parseOperand(lexer)};
    variable.bytes =
        std::max<uint64_t>(variable.bytes, variable.initializer.size() * variable.type.bytes());
  }
  return variable;
}

void parseRegisters(Lexer& lexer, Scope& scope) {
  const Type type = parseType(lexer);
  do {
    Registers registers{.name = parseName(lexer), .type = type};
    if (lexer.accept("<")) {
      registers.count = parseInteger(lexer);
      lexer.expect(">");
    }
    scope.registers.push_back(registers);
  } while (lexer.accept(","));
  lexer.expect(";");
}

Scope parseScope(Lexer& lexer);

Statement parseStatement(Lexer& lexer) {
  Statement statement{.line = lexer.line()};
  if (lexer.peek() == "{") {
    statement.kind = Statement::Nested;
    statement.scope = std::make_unique<Scope>(parseScope(lexer));
    return statement;
  }
  if (lexer.accept("@")) statement.guard = parseNameOrLiteral(lexer);
  statement.name = parseName(lexer);
  if (lexer.accept(":")) {
    statement.kind = lexer.accept(".branchtargets") ? Statement::BranchTargets : Statement::Label;
  }
  if (statement.kind != Statement::Label) statement.operands = parseOperands(lexer, ";");
  return statement;
}

Scope parseScope(Lexer& lexer) {
  Scope scope;
  lexer.expect("{");
  while (!lexer.accept("}")) {
    if (peekDirective(lexer).empty()) {
      if (!lexer.accept(";")) scope.statements.push_back(parseStatement(lexer));
    } else if (lexer.accept(".reg")) {
      parseRegisters(lexer, scope);
    } else if (lexer.accept(".pragma")) {
      lexer.skipPast(";");
    } else if (lexer.peek() == ".loc") {
      lexer.skipLine();
    } else {
      scope.variables.push_back(parseVariable(lexer));
    }
  }
  return scope;
}

std::vector<Variable> parseParameters(Lexer& lexer) {
  std::vector<Variable> parameters;
  if (!lexer.accept("(") || lexer.accept(")")) return parameters;
  do {
    parameters.push_back(parseVariable(lexer));
  } while (lexer.accept(","));
  lexer.expect(")");
  return parameters;
}

void parseFunction(Lexer& lexer, Module& module) {
  Function function;
  function.isKernel = lexer.next() == ".entry";
  function.results = parseParameters(lexer);
  function.name = parseName(lexer);
  function.parameters = parseParameters(lexer);
  while (!peekDirective(lexer).empty()) {
    if (lexer.accept(".maxntid") || lexer.accept(".reqntid")) {
      function.maxThreads = parseInteger(lexer);
      while (lexer.accept(",")) *function.maxThreads *= parseInteger(lexer);
    } else if (lexer.accept(".minnctapersm")) {
      function.minBlocksPerMultiprocessor = parseInteger(lexer);
    } else if (lexer.accept(".maxnreg")) {
      function.maxRegisters = parseInteger(lexer);
    } else if (lexer.accept(".maxclusterrank")) {
      parseInteger(lexer);
    } else if (lexer.accept(".reqnctapercluster")) {
      for (uint32_t& blocks : function.clusterSize) {
        blocks = parseInteger(lexer);
        if (!lexer.accept(",")) break;
      }
    } else if (lexer.accept(".pragma")) {
      lexer.skipPast(";");
    } else if (!lexer.accept(".explicitcluster")) {
      lexer.expect(".noreturn");
    }
  }
  if (lexer.accept(";")) return;
  function.body = parseScope(lexer);
  module.functions.push_back(std::move(function));
}

int parseTarget(Lexer& lexer) {
  const std::string_view name = lexer.peek();
  if (!name.starts_with("sm_")) lexer.expected("an architecture");
  const std::string_view number = name.substr(3, name.find_last_of("0123456789") - 2);
  const int architecture = readDigits<int>(lexer, number);
  lexer.next();
  while (lexer.accept(",")) parseName(lexer);
  return architecture;
}

}  // namespace

uint64_t Operand::bitsAs(Type type) const {
  if (type == kPredicate) return value != 0;
  if (kind == Single && type == kF64) {
    return std::bit_cast<uint64_t>(double{std::bit_cast<float>(static_cast<uint32_t>(value))});
  }
  if (kind == Double && type == kF32) {
    return std::bit_cast<uint32_t>(static_cast<float>(std::bit_cast<double>(value)));
  }
  return value;
}

Module parse(std::string_view text) {
  Lexer lexer(text);
  Module module;
  lexer.expect(".version");
  lexer.next();
  lexer.expect(".target");
  module.isSpecific = lexer.peek().ends_with('a');
  module.architecture = parseTarget(lexer);
  lexer.expect(".address_size");
  lexer.expect("64");
  while (!lexer.peek().empty()) {
    const std::string_view directive = peekDirective(lexer);
    if (directive == "visible" || directive == "extern" || directive == "weak") {
      lexer.next();
    } else if (directive == "entry" || directive == "func") {
      parseFunction(lexer, module);
    } else if (directive == "file" || directive == "pragma") {
      lexer.skipLine();
    } else if (directive == "section") {
      lexer.skipPast("}");
    } else {
      module.variables.push_back(parseVariable(lexer));
      lexer.expect(";");
    }
  }
  return module;
}

}  // namespace salicon::gpusim::ptx
