#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "ir/graph/text/syntax.h"
#include "ir/graph/text/text.h"
#include "ir/support/error.h"

namespace salicon {
namespace {

using Words = std::vector<std::string>;

std::string joined(const Words& words, std::string_view separator = ", ") {
  return fmt::to_string(fmt::join(words, separator));
}

std::string inQuotes(std::string_view text) {
  std::string result = "\"";
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    const bool isPlain = std::iscntrl(byte) == 0 && letter != '"' && letter != '\\';
    result += isPlain ? std::string(1, letter) : fmt::format("\\{:02x}", byte);
  }
  return result + '"';
}

class Printer {
 public:
  explicit Printer(const PrintOptions& options) : options_(options) {}

  /// The symbols that have been written so far.
  const std::string& declarations() const { return declarations_; }

  std::string graph(const Graph& graph, const std::string& indent) {
    std::string text;
    for (Value node : graph.nodes()) text += line(node, indent);
    for (const auto& [condition, message, isAssumed] : graph.shapeGuards()) {
      text += fmt::format("{}{}({}, {})\n", indent, isAssumed ? "assume" : "require",
                          write(condition), inQuotes(message));
    }
    for (const auto& [name, value, replaces] : graph.outputs()) {
      text += fmt::format("{}output({}) %{}", indent, inQuotes(name), value->id);
      text += replaces ? fmt::format(" replaces %{}\n", graph.inputs()[*replaces]->id) : "\n";
    }
    return text;
  }

  std::string operation(Value node) {
    const auto [name, defaults] = text::spellingOf(node->op, node->type);
    const std::string attributes = attributesOf(node->op, defaults);
    return attributes.empty() ? std::string(name) : fmt::format("{}({})", name, attributes);
  }

 private:
  std::string line(Value node, const std::string& indent) {
    std::string text = fmt::format("{}%{}", indent, node->id);
    if (!node->hasBodies()) text += ": " + write(node->type);
    text += " = " + operation(node);
    for (const char* separator = " "; Value operand : node->operands) {
      text += fmt::format("{}%{}", std::exchange(separator, ", "), operand->id);
    }
    for (const Graph* body : bodiesOf(node->op)) {
      text += fmt::format(" {{\n{}{}}}", graph(*body, indent + "  "), indent);
    }
    const auto& [op, name] = node->origin();
    if (node->attributes.keepsFp32) text += " keep_fp32";
    if (node->attributes.allowsInt8) text += " allow_int8";
    if (options_.origins && !op.empty())
      text += fmt::format(" from {} {}", inQuotes(op), inQuotes(name));
    const std::string comment = options_.comment ? options_.comment(node) : "";
    return comment.empty() ? text + '\n' : fmt::format("{}  // {}\n", text, comment);
  }

  /// Each field's name and text.
  template <typename Record>
  std::vector<std::pair<std::string_view, std::string>> fieldsOf(Record record) {
    std::vector<std::pair<std::string_view, std::string>> found;
    const auto add = [&](std::string_view name, const auto& member) {
      found.emplace_back(name, write(member));
    };
    text::fields(add, record);
    return found;
  }

  template <typename Record>
  std::string attributesOf(const Record& record, const Record& defaults) {
    const auto usual = fieldsOf(defaults);
    Words words;
    for (size_t index = 0; const auto& [name, value] : fieldsOf(record)) {
      const bool isDefault = value == usual[index++].second;
      if (name.empty()) {
        words.push_back(value);
      } else if (!isDefault) {
        words.push_back(value == "true" ? std::string(name) : fmt::format("{}={}", name, value));
      }
    }
    return joined(words);
  }

  template <typename Record>
    requires std::is_class_v<Record>
  std::string write(const Record& record) {
    return "{" + attributesOf(record, Record{}) + "}";
  }
  template <typename Number>
    requires std::is_arithmetic_v<Number>
  static std::string write(Number number) {
    return fmt::to_string(number);
  }
  template <typename Item>
  std::string write(const std::vector<Item>& items) {
    Words words;
    for (const Item& item : items) words.push_back(write(item));
    return "[" + joined(words) + "]";
  }
  template <typename Item>
  std::string write(const std::optional<Item>& item) {
    return item ? write(*item) : "";
  }
  std::string write(const std::shared_ptr<const Tensor>& tensor) {
    return tensor ? write(*tensor) : "";
  }
  std::string write(const std::shared_ptr<const Graph>& cell) {
    return cell ? "{\n" + graph(*cell, "    ") + "  }" : "";
  }
  static std::string write(const std::string& text) { return inQuotes(text); }
  static std::string write(DType dtype) { return std::string(toString(dtype)); }
  static std::string write(Opcode opcode) { return std::string(infoOf(opcode).name); }
  static std::string write(const Scalar& scalar) { return toString(scalar); }
  static std::string write(const Config& config) { return inQuotes(toString(config)); }
  std::string write(const Selection& selection) { return write(selection.candidate()); }
  std::string write(const TensorType& type) { return write(type.dtype) + write(type.shape); }

  std::string write(const Tensor& tensor) {
    if (!tensor.data()) return "[]";
    if (tensor.extents().empty()) return write(tensor.at(0));
    if (tensor.size() > options_.mostElements) return "...";
    Words words;
    for (int64_t index = 0; index < tensor.size(); ++index)
      words.push_back(write(tensor.at(index)));
    return "[" + joined(words) + "]";
  }

  std::string write(Expr expr) {
    const auto list = [&](std::string_view separator, bool parenthesizes) {
      Words words;
      for (Expr each : expr.operands()) words.push_back(parenthesizes ? atom(each) : write(each));
      return joined(words, separator);
    };
    switch (expr.kind()) {
      case ExprKind::Symbol:
        return labelOf(expr);
      case ExprKind::Sum:
        return sum(expr);
      case ExprKind::Product:
        return list(" * ", true);
      case ExprKind::FloorDiv:
        return list(" / ", true);
      case ExprKind::Mod:
        return list(" % ", true);
      case ExprKind::Min:
        return "min(" + list(", ", false) + ")";
      case ExprKind::Max:
        return "max(" + list(", ", false) + ")";
      case ExprKind::NonNegative:
        return (expr.operands()[0].kind() == ExprKind::Sum ? list("", false) : list("", true)) +
               " >= 0";
      case ExprKind::All:
        return list(" and ", true);
    }
    internalError("unknown kind of expression");
  }

  std::string atom(Expr expr) {
    const ExprKind kind = expr.kind();
    const bool isAtom = expr.isConstant() || kind == ExprKind::Symbol || kind == ExprKind::Min ||
                        kind == ExprKind::Max;
    return isAtom ? write(expr) : "(" + write(expr) + ")";
  }

  std::string sum(Expr expr) {
    std::string text;
    const auto add = [&](int64_t coefficient, const std::string& factor) {
      std::string term = std::to_string(coefficient);
      if (!factor.empty()) {
        term = coefficient == 1 ? factor : coefficient == -1 ? "-" + factor : term + " * " + factor;
      }
      text += text.empty() ? term : coefficient < 0 ? " - " + term.substr(1) : " + " + term;
    };
    for (size_t index = 0; Expr term : expr.operands())
      add(expr.coefficients()[index++], atom(term));
    if (text.empty() || expr.offset() != 0) add(expr.offset(), "");
    return text;
  }

  /// A symbol's name may hold any characters, and two symbols may share one.
  std::string labelOf(Expr symbol) {
    const auto [entry, isNew] = labels_.emplace(symbol, symbol.name());
    std::string& label = entry->second;
    if (!isNew) return label;
    std::ranges::replace_if(label, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
    if (label.empty() || std::isdigit(label.front()) != 0) label.insert(0, "_");
    while (!taken_.insert(label).second) label += '_';
    declarations_ += fmt::format("symbol {}{} in {}..{}\n", label,
                                 label == symbol.name() ? "" : " " + inQuotes(symbol.name()),
                                 symbol.bounds().min, symbol.bounds().max);
    return label;
  }

  const PrintOptions& options_;
  std::map<Expr, std::string, Expr::Order> labels_;
  std::set<std::string> taken_{"and", "max", "min", "true"};
  std::string declarations_;
};

}  // namespace

std::string toString(const Graph& graph, const PrintOptions& options) {
  Printer printer(options);
  const std::string text = printer.graph(graph, "");
  return printer.declarations() + text;
}

std::string describeOperation(Value node) { return Printer({}).operation(node); }

}  // namespace salicon
