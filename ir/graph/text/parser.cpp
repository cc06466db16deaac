#include <algorithm>
#include <cmath>

#include "ir/graph/builder.h"
#include "ir/graph/text/expr_parser.h"
#include "ir/graph/text/syntax.h"
#include "ir/graph/text/text.h"
#include "ir/support/error.h"

namespace salicon {
namespace {

/// For a constant that the text leaves out. Floats differ from one another and from those of other
/// constants, and the rest are 0 or 1, which serve as any index or code.
Tensor standIn(const TensorType& type, int64_t serial) {
  Tensor tensor(type.dtype, toExtents(type.shape));
  for (int64_t index = 0; index < tensor.size(); ++index) {
    const double wave = std::sin(static_cast<double>(index * index + serial));
    tensor.set(index, isFloat(type.dtype) ? Scalar::of(type.dtype, wave)
                                          : Scalar::ofInteger(type.dtype, wave > 0 ? 1 : 0));
  }
  return tensor;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : in_(text) {}

  Graph parse() {
    for (in_.skipBlankLines(); in_.accept("symbol"); in_.skipBlankLines()) declareSymbol();
    Graph graph = statements();
    if (!in_.atEnd()) in_.fail("expected a statement");
    return graph;
  }

 private:
  /// A graph that is being read. A body sees no value from outside.
  struct Scope {
    Graph graph;
    std::map<std::string, Value> values;
  };

  void declareSymbol() {
    const std::string label = in_.word();
    const std::string name = in_.sees("\"") ? in_.quoted() : label;
    in_.require("in");
    const auto least = in_.number<int64_t>();
    in_.require("..");
    const Expr symbol = Expr::symbol(name, {least, in_.number<int64_t>()});
    if (!symbols_.emplace(label, symbol).second) in_.fail(label + " is declared twice");
    definer_.newSymbol(name, {});
  }

  Graph statements() {
    Scope scope;
    for (in_.skipBlankLines(); !in_.atEnd() && !in_.sees("}"); in_.skipBlankLines()) {
      if (in_.accept("output")) {
        output(scope);
      } else if (in_.accept("require")) {
        shapeGuard(scope, /*isAssumed=*/false);
      } else if (in_.accept("assume")) {
        shapeGuard(scope, /*isAssumed=*/true);
      } else {
        node(scope);
      }
      if (!in_.atEnd()) in_.require("\n");
    }
    return std::move(scope.graph);
  }

  void output(Scope& scope) {
    in_.require("(");
    std::string name = in_.quoted();
    in_.require(")");
    const Value value = operand(scope);
    std::optional<int> replaces;
    if (in_.accept("replaces")) {
      const std::vector<Value>& inputs = scope.graph.inputs();
      replaces = std::ranges::find(inputs, operand(scope)) - inputs.begin();
      if (replaces == std::ssize(inputs)) in_.fail("only an input can be replaced");
    }
    scope.graph.addOutput(std::move(name), value, replaces);
  }

  void shapeGuard(Scope& scope, bool isAssumed) {
    in_.require("(");
    const Expr condition = parseExpr(in_, symbols_);
    in_.require(",");
    scope.graph.addShapeGuard({condition, in_.quoted(), isAssumed});
    in_.require(")");
  }

  void node(Scope& scope) {
    in_.require("%");
    const std::string name = in_.word();
    if (scope.values.contains(name)) in_.fail("%" + name + " is defined twice");
    type_ = noTensor();
    if (in_.accept(":")) read(type_);
    const TensorType type = type_;
    in_.require("=");
    Op op = named(text::spellingsFor(type), &text::Spelling::name, "an operation").defaults;
    readFields(op, "(", ")");
    std::vector<Value> operands;
    if (in_.sees("%")) {
      do operands.push_back(operand(scope));
      while (in_.accept(","));
    }
    readBodies(op);
    Attributes attributes{.keepsFp32 = in_.accept("keep_fp32"),
                          .allowsInt8 = in_.accept("allow_int8")};
    if (in_.accept("from")) {
      attributes.origin.op = in_.quoted();
      attributes.origin.name = in_.quoted();
    }
    if (auto* composite = std::get_if<Composite>(&op)) define(*composite, operands, attributes);
    scope.values[name] = scope.graph.append(std::move(op), std::move(operands), type, attributes);
  }

  Value operand(const Scope& scope) {
    in_.require("%");
    const std::string name = in_.word();
    if (!scope.values.contains(name)) in_.fail("%" + name + " is not defined");
    return scope.values.at(name);
  }

  void readBodies(Op& op) {
    if (auto* loop = std::get_if<Loop>(&op)) read(loop->body);
    if (auto* branch = std::get_if<If>(&op)) {
      read(branch->ifTrue);
      read(branch->ifFalse);
    }
  }

  void define(Composite& composite, std::vector<Value> operands, const Attributes& attributes) {
    for (Value& each : operands) each = definer_.input("", each->type);
    definer_.setAttributes(attributes);
    composite.body = definer_.composite(composite.kind, operands)->as<Composite>()->body;
  }

  /// The item whose name is the next word.
  template <typename Items>
  std::ranges::range_value_t<Items> named(const Items& items, auto nameOf, std::string_view what) {
    const std::string word = in_.word();
    for (const auto& item : items) {
      if (std::invoke(nameOf, item) == word) return item;
    }
    in_.fail(fmt::format("{} is not {}", word, what));
  }

  /// The brackets may be left out if no field is positional.
  void readFields(auto& record, std::string_view open, std::string_view close) {
    const bool isOpen = in_.accept(open);
    const auto field = [&]<typename Member>(std::string_view name, Member& member) {
      if (name.empty() && !isOpen) in_.require(open);
      if (!name.empty() && !(isOpen && in_.accept(name))) return;
      if constexpr (std::is_same_v<Member, bool>) {
        member = true;
        if (in_.accept("=")) read(member);
      } else {
        if (!name.empty()) in_.require("=");
        read(member);
      }
      if (!in_.sees(close)) in_.require(",");
    };
    text::fields(field, record);
    if (isOpen) in_.require(close);
  }

  template <typename Record>
    requires std::is_class_v<Record>
  void read(Record& record) {
    readFields(record, "{", "}");
  }
  template <typename Number>
    requires std::is_arithmetic_v<Number>
  void read(Number& number) {
    number = in_.number<Number>();
  }
  template <typename Item>
  void read(std::vector<Item>& items) {
    items.clear();
    in_.require("[");
    while (!in_.accept("]")) {
      if (!items.empty()) in_.require(",");
      read(items.emplace_back());
    }
  }
  template <typename Item>
  void read(std::optional<Item>& item) {
    read(item.emplace());
  }
  void read(std::shared_ptr<const Graph>& graph) {
    in_.require("{");
    graph = std::make_shared<const Graph>(statements());
    in_.require("}");
  }
  void read(std::shared_ptr<const Tensor>& shared) {
    auto tensor = std::make_shared<Tensor>();
    read(*tensor);
    shared = std::move(tensor);
  }
  void read(bool& flag) {
    flag = in_.accept("true");
    if (!flag) in_.require("false");
  }
  void read(std::string& text) { text = in_.quoted(); }
  void read(Expr& expr) { expr = parseExpr(in_, symbols_); }
  void read(Opcode& opcode) {
    opcode = named(text::allOpcodes(), [](Opcode each) { return infoOf(each).name; }, "an opcode");
  }
  void read(DType& dtype) {
    dtype = named(text::allDTypes(), [](DType each) { return toString(each); }, "an element type");
  }
  void read(Config& config) { config = parseConfig(in_.quoted()); }
  void read(Selection& selection) {
    KernelCandidate candidate;
    read(candidate);
    selection = Selection(std::move(candidate));
  }
  void read(TensorType& type) {
    read(type.dtype);
    read(type.shape);
  }

  void read(Scalar& scalar) {
    const DType dtype = type_.dtype;
    if (isFloat(dtype)) {
      scalar = Scalar::of(dtype, dtype == DType::F64 ? in_.number<double>() : in_.number<float>());
    } else {
      scalar =
          Scalar::ofInteger(dtype, isSigned(dtype) ? in_.number<int64_t>()
                                                   : static_cast<int64_t>(in_.number<uint64_t>()));
    }
  }

  void read(Tensor& tensor) {
    if (!isStatic(type_.shape)) in_.fail("a constant's shape is fixed");
    if (in_.accept("...")) {
      tensor = standIn(type_, ++standIns_);
      return;
    }
    std::vector<Scalar> elements(1);
    type_.shape.empty() ? read(elements[0]) : read(elements);
    if (elementCount(type_.shape) != std::ssize(elements)) {
      in_.fail(fmt::format("{} elements do not fill {}", elements.size(), toString(type_.shape)));
    }
    tensor = Tensor(type_.dtype, toExtents(type_.shape));
    for (int64_t index = 0; const Scalar& element : elements) tensor.set(index++, element);
  }

  text::Scanner in_;
  text::Symbols symbols_;
  /// Of the node whose attributes are being read.
  TensorType type_;
  int64_t standIns_ = 0;
  /// Builds the composites' bodies, and keeps their symbols apart from the text's.
  Graph definitions_;
  Builder definer_{definitions_};
};

}  // namespace

Graph parseGraph(std::string_view text) { return Parser(text).parse(); }

}  // namespace salicon
