#include "frontend/ops/custom/declaration.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "frontend/node/support.h"
#include "ir/graph/text/expr_parser.h"
#include "ir/graph/text/syntax.h"

namespace salicon::frontend {
namespace {

using text::Scanner;

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

struct Statement {
  std::string_view keyword;
  std::string_view rest;
};

std::vector<Statement> statementsOf(const Plugin::Declaration& declaration) {
  std::vector<Statement> statements;
  for (const auto part : std::views::split(declaration.text, ';')) {
    const std::string_view text = trimmed({part.begin(), part.end()});
    const std::string_view keyword = text.substr(0, text.find(' '));
    if (!text.empty()) statements.push_back({keyword, trimmed(text.substr(keyword.size()))});
  }
  return statements;
}

/// Reads a list in brackets.
void forEachItem(Scanner& in, const std::function<void()>& readItem) {
  in.require("[");
  for (bool isFirst = true; !in.accept("]"); isFirst = false) {
    if (!isFirst) in.require(",");
    readItem();
  }
}

class Interpreter {
 public:
  Interpreter(const PluginFile& file, const std::string& kernel, const OnnxNode& node, Builder& b)
      : node_(node), b_(b), op_{.file = file, .kernel = kernel, .tasks = {1}} {}

  void take(const Statement& statement) {
    using Reader = void (Interpreter::*)(Scanner&);
    static const std::map<std::string_view, Reader> kReaders{
        {"type", &Interpreter::type},           {"input", &Interpreter::input},
        {"optional", &Interpreter::optional},   {"attribute", &Interpreter::attribute},
        {"require", &Interpreter::require},     {"output", &Interpreter::output},
        {"workspace", &Interpreter::workspace}, {"tasks", &Interpreter::tasks},
        {"threads", &Interpreter::threads}};
    if (statement.keyword == "failure") {
      op_.failures.emplace_back(statement.rest);
      return;
    }
    if (!kReaders.contains(statement.keyword)) refuse("no statement starts with that word");
    Scanner in(statement.rest);
    (this->*kReaders.at(statement.keyword))(in);
    if (!in.atEnd()) in.fail("expected ';'");
  }

  Results finish() && {
    if (op_.outputs.empty()) refuse("its plugin declares no output");
    return b_.custom(std::move(op_), operands_);
  }

 private:
  Expr expression(Scanner& in) const { return text::parseExpr(in, symbols_); }

  /// The name that comes next, unless it has a value already or a formula goes on after it.
  std::optional<std::string> newName(Scanner in) const {
    if (in.seesDigit() || in.sees("(") || in.sees("-")) return std::nullopt;
    const std::string name = in.word();
    const bool isAlone = in.sees(",") || in.sees("]");
    return isAlone && !symbols_.contains(name) ? std::optional(name) : std::nullopt;
  }

  static bool seesAxes(Scanner in) {
    return !in.sees("(") && !in.sees("-") && !in.word().empty() && in.sees("...");
  }

  static std::string axesName(Scanner& in) {
    std::string name = in.word();
    in.require("...");
    return name;
  }

  /// The types that the next word allows.
  std::vector<DType>& typesNamed(Scanner& in) {
    const std::string name = in.word();
    for (const DType dtype : text::allDTypes()) {
      if (toString(dtype) == name && !isSubByte(dtype)) return types_[name] = {dtype};
    }
    if (!types_.contains(name)) in.fail(name + " is no element type of a byte or more");
    return types_.at(name);
  }

  void type(Scanner& in) {
    const std::string name = in.word();
    in.require("=");
    std::vector<DType> allowed;
    do std::ranges::copy(typesNamed(in), std::back_inserter(allowed));
    while (in.accept(","));
    types_[name] = allowed;
  }

  void input(Scanner& in) {
    if (isPastInputs_) refuse("it follows an optional input that the node leaves out");
    const auto index = static_cast<int>(operands_.size());
    const Value value = operands_.emplace_back(node_.input(index));
    const std::string given = fmt::format("input {} is {}", index, toString(value->type));
    std::vector<DType>& allowed = typesNamed(in);
    if (std::ranges::count(allowed, value->dtype()) == 0) refuse("{}", given);
    allowed = {value->dtype()};
    matchShape(in, value->shape(), given);
  }

  void optional(Scanner& in) {
    if (!isPastInputs_ && node_.hasInput(static_cast<int>(operands_.size()))) return input(in);
    isPastInputs_ = true;
    in = Scanner("");
  }

  /// The items of a list that name one axis each.
  static int singleAxesIn(Scanner in) {
    int count = 0;
    forEachItem(in, [&] {
      count += seesAxes(in) ? 0 : 1;
      in.skipItem();
    });
    return count;
  }

  void matchShape(Scanner& in, const Shape& shape, const std::string& given) {
    int64_t spare = std::ssize(shape) - singleAxesIn(in);
    if (spare < 0) refuse("{}", given);
    auto next = shape.begin();
    const auto match = [&](Expr wanted) {
      b_.require(equal(*next++, wanted),
                 fmt::format("{}, and an axis must be {}", given, toString(wanted)));
    };
    forEachItem(in, [&] {
      if (seesAxes(in)) {
        const std::string name = axesName(in);
        const Shape& axes = axes_.try_emplace(name, next, next + spare).first->second;
        if (std::ssize(axes) > spare) refuse("{}", given);
        spare -= std::ssize(axes);
        symbols_[name] = elementCount(axes);
        std::ranges::for_each(axes, match);
      } else if (newName(in)) {
        symbols_[in.word()] = *next++;
      } else {
        match(expression(in));
      }
    });
    if (spare > 0) refuse("{}", given);
  }

  void attribute(Scanner& in) {
    const std::string kind = in.word();
    const std::string name = in.word();
    if (symbols_.contains(name)) refuse("'{}' has a meaning already", name);
    const bool hasDefault = in.accept("=");
    const auto fallback = [&](const auto& read) {
      return hasDefault ? std::optional(read()) : std::nullopt;
    };
    const auto listOf = [&](const auto& read) {
      return fallback([&] {
        std::vector<decltype(read())> items;
        forEachItem(in, [&] { items.push_back(read()); });
        return items;
      });
    };
    const auto integer = [&] { return in.number<int64_t>(); };
    const auto real = [&] { return in.number<double>(); };
    CustomAttribute& value = op_.attributes.emplace_back();
    if (kind == "int") {
      value.integers = {node_.integer(name, fallback(integer))};
      symbols_[name] = value.integers[0];
    } else if (kind == "float") {
      value.reals = {node_.real(name, fallback(real))};
    } else if (kind == "ints") {
      value.integers = node_.integers(name, listOf(integer));
    } else if (kind == "floats") {
      value.reals = node_.reals(name, listOf(real));
    } else if (kind == "string") {
      value.text =
          node_.text(name, fallback([&] { return in.sees("\"") ? in.quoted() : in.word(); }));
    } else {
      refuse("an attribute is an int, a float, ints, floats or a string");
    }
  }

  void require(Scanner& in) {
    const std::string text(in.rest());
    b_.require(expression(in), "it requires " + text);
  }

  void output(Scanner& in) {
    const std::vector<DType>& allowed = typesNamed(in);
    if (allowed.size() > 1) refuse("no input before it decides that type");
    Shape shape;
    forEachItem(in, [&] {
      if (!seesAxes(in)) return shape.push_back(expression(in));
      const std::string name = axesName(in);
      if (!axes_.contains(name)) in.fail("no input has the axes " + name);
      shape.insert(shape.end(), axes_.at(name).begin(), axes_.at(name).end());
    });
    op_.outputs.push_back({allowed.front(), checkedShape(b_, std::move(shape))});
  }

  void workspace(Scanner& in) { op_.workspaceBytes = max(expression(in), 0); }

  void tasks(Scanner& in) {
    op_.tasks.clear();
    do op_.tasks.push_back(max(expression(in), 0));
    while (in.accept(","));
  }

  void threads(Scanner& in) {
    constexpr int64_t kMostThreads = 1024;
    const int64_t count = expression(in).constant().value_or(0);
    if (count < 1 || count > kMostThreads)
      refuse("a block has a fixed number of threads, from 1 to {}", kMostThreads);
    op_.threads = static_cast<int>(count);
  }

  const OnnxNode& node_;
  Builder& b_;
  Custom op_;
  std::vector<Value> operands_;
  bool isPastInputs_ = false;
  text::Symbols symbols_;
  std::map<std::string, Shape> axes_;
  /// An input narrows a type's choices to its own.
  std::map<std::string, std::vector<DType>> types_;
};

}  // namespace

std::string declaredName(const PluginFile& file, const Plugin::Declaration& declaration) {
  const std::vector<Statement> statements = statementsOf(declaration);
  if (statements.empty() || statements[0].keyword != "operator" || statements[0].rest.empty() ||
      statements[0].rest.find(' ') != std::string_view::npos) {
    refuse(ErrorCode::InvalidFile, "{} declares {}, and must start with \"operator DOMAIN.NAME;\"",
           file.path, declaration.kernel);
  }
  return std::string(statements[0].rest);
}

Results importCustom(const PluginFile& file, const Plugin::Declaration& declaration,
                     const OnnxNode& node, Builder& b) {
  Interpreter interpreter(file, declaration.kernel, node, b);
  for (const Statement& statement : statementsOf(declaration) | std::views::drop(1)) {
    try {
      interpreter.take(statement);
    } catch (Error& error) {
      error.diagnostic.message += fmt::format("\n  that is at \"{} {}\" in {}", statement.keyword,
                                              statement.rest, file.path);
      throw;
    }
  }
  return std::move(interpreter).finish();
}

}  // namespace salicon::frontend
