// Prints kernels as CUDA C++, statement for statement.
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "backend/cuda/cuda.h"
#include "backend/cuda/scalar_syntax.h"
#include "backend/cuda/schedules.h"
#include "ir/error.h"

namespace salicon {
namespace cuda {
namespace {

using namespace kernel;

constexpr std::string_view kPrelude =
#include "backend/cuda/prelude.inc"
    ;

class KernelPrinter {
 public:
  KernelPrinter(const NamedKernel& named, std::string& text)
      : symbol_(named.symbol), kernel_(named.kernel), text_(text) {
    forEachStatement(kernel_.body, [&](const Statement& statement) {
      wideIndices_ |= !std::ranges::all_of(expressionsOf(statement), fitsInt32);
      if (const auto* copy = statement.as<AsyncCopy>()) written_.insert(copy->to.array);
      if (const auto* store = statement.as<Store>()) written_.insert(store->address.array);
    });
  }

  void print() {
    line("");
    line("extern \"C\" __global__ void __launch_bounds__({})", kernel_.threads);
    line("{}({}) {{", symbol_, fmt::join(parameters(), ", "));
    ++depth_;
    line("using Index = {};", wideIndices_ ? "long long" : "int");
    for (const Array& array : kernel_.arrays) {
      if (array.space == Space::Global) continue;
      line("{}{} {}[{}];", array.space == Space::Shared ? "__shared__ __align__(16) " : "",
           typeName(array.dtype), array.name, array.size);
    }
    for (size_t i = 0; i < kernel_.dimensions.size(); ++i) {
      bind(kernel_.dimensions[i], fmt::format("dim{}", i), fmt::format("dimension{}", i));
    }
    if (!kernel_.taskIndex.isConstant()) bind(kernel_.taskIndex, "block", "blockIdx.x");
    if (!kernel_.threadIndex.isConstant()) bind(kernel_.threadIndex, "thread", "threadIdx.x");
    printStatements(kernel_.body);
    --depth_;
    line("}}");
  }

 private:
  template <typename... Arguments>
  void line(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    text_.append(2 * depth_, ' ');
    text_ += fmt::format(format, std::forward<Arguments>(arguments)...) + '\n';
  }

  /// No two of a step's buffers overlap unless both are only read, so all may be `restrict`.
  std::vector<std::string> parameters() const {
    std::vector<std::string> parameters;
    for (ArrayId id = 0; const Array& array : kernel_.arrays) {
      if (array.space != Space::Global) break;
      parameters.push_back(fmt::format("{}{}* __restrict__ {}",
                                       written_.contains(id++) ? "" : "const ",
                                       typeName(array.dtype), array.name));
    }
    for (size_t i = 0; i < kernel_.dimensions.size(); ++i) {
      parameters.push_back(fmt::format("int64_t dimension{}", i));
    }
    return parameters;
  }

  // Integer expressions.

  static std::string nameOf(Expr symbol) { return symbol.name().substr(1); }

  void bind(Expr expr, const std::string& name, const std::string& value) {
    line("const Index {} = {};", name, value);
    names_[expr] = name;
  }

  std::string number(int64_t value) const {
    return std::to_string(value) + (wideIndices_ ? "LL" : "");
  }

  std::string factor(Expr expr) {
    const bool isBare = expr.kind() != ExprKind::NonNegative && expr.kind() != ExprKind::All &&
                        (expr.kind() != ExprKind::Sum || expr.isConstant());
    return isBare ? index(expr) : "(" + index(expr) + ")";
  }

  /// The terms of a sum that have one sign, without that sign.
  std::vector<std::string> terms(Expr sum, int sign) {
    if (sum.kind() != ExprKind::Sum)
      return sign > 0 ? std::vector{factor(sum)} : std::vector<std::string>{};
    std::vector<std::string> texts;
    for (size_t i = 0; i < sum.operands().size(); ++i) {
      if (const int64_t scale = sum.coefficients()[i] * sign; scale > 0) {
        texts.push_back(factor(sum.operands()[i]) + (scale == 1 ? "" : " * " + number(scale)));
      }
    }
    if (sum.offset() * sign > 0) texts.push_back(number(sum.offset() * sign));
    return texts;
  }

  std::string side(Expr sum, int sign) {
    const std::vector<std::string> texts = terms(sum, sign);
    return texts.empty() ? number(0) : fmt::format("{}", fmt::join(texts, " + "));
  }

  std::string spell(Expr expr) {
    const std::vector<Expr>& operands = expr.operands();
    const auto call = [&](std::string_view function) {
      const auto argument = [&](Expr of) {
        return wideIndices_ ? "Index(" + index(of) + ")" : index(of);
      };
      const std::string first = argument(operands[0]);
      return fmt::format("{}({}, {})", function, first, argument(operands[1]));
    };
    std::vector<std::string> parts;
    switch (expr.kind()) {
      case ExprKind::Symbol:
        return nameOf(expr);
      case ExprKind::Sum:
        if (expr.isConstant()) return number(expr.value());
        parts = {side(expr, 1)};
        for (std::string& term : terms(expr, -1)) parts.push_back(std::move(term));
        return fmt::format("{}", fmt::join(parts, " - "));
      case ExprKind::Product:
        for (Expr operand : operands) parts.push_back(factor(operand));
        return fmt::format("{}", fmt::join(parts, " * "));
      case ExprKind::FloorDiv:
        return call(operands[0].bounds().min >= 0 ? "udiv" : "floorDiv<Index>");
      case ExprKind::Mod:
        return call(operands[0].bounds().min >= 0 ? "urem" : "floorMod<Index>");
      case ExprKind::Min:
        return call("minimum<Index>");
      case ExprKind::Max:
        return call("maximum<Index>");
      case ExprKind::NonNegative:
        parts = {side(operands[0], -1), side(operands[0], 1)};
        return parts[0] + " <= " + parts[1];
      case ExprKind::All:
        for (Expr operand : operands) parts.push_back(index(operand));
        return fmt::format("{}", fmt::join(parts, " && "));
    }
    internalError("unknown kind of expression");
  }

  /// A quotient or remainder that all lanes share gets a name, on a line before the statement.
  std::string index(Expr expr) {
    if (const auto named = names_.find(expr); named != names_.end()) return named->second;
    const std::string text = spell(expr);
    const bool divides = expr.kind() == ExprKind::FloorDiv || expr.kind() == ExprKind::Mod;
    if (!divides || expr.dependsOn(lane(lanes_))) return text;
    bind(expr, fmt::format("x{}", temporaries_++), text);
    return names_[expr];
  }

  // Values.

  static std::string nameOf(const Vector& value) { return fmt::format("v{}", value.id); }

  static std::string typeOf(const Vector& value) {
    return value.lanes == 1 ? typeName(value.dtype)
                            : fmt::format("Vec<{}, {}>", typeName(value.dtype), value.lanes);
  }

  std::string element(const Vector& value, std::string_view which = "lane") const {
    if (const auto found = literals_.find(value.id); found != literals_.end()) return found->second;
    return value.lanes == 1 ? nameOf(value) : fmt::format("{}[{}]", nameOf(value), which);
  }

  void defineLanes(const Vector& result, const std::string& text) {
    if (result.lanes == 1) return defineWhole(result, text);
    line("{0} {1}; FOR_LANES({2}) {1}[lane] = {3};", typeOf(result), nameOf(result), result.lanes,
         text);
  }

  void defineWhole(const Vector& result, const std::string& text) {
    line("const {} {} = {};", typeOf(result), nameOf(result), text);
  }

  // Memory.

  const std::string& arrayName(const Address& address) const {
    return kernel_.arrays[address.array].name;
  }

  std::string place(const Address& address, Expr less = 0) {
    return fmt::format("{}[{}]", arrayName(address), index(address.offset - less));
  }

  bool movesWhole(const Address& address) const {
    const Array& array = kernel_.arrays[address.array];
    const int alignment = std::min(lanes_, kVectorBytes / bytesOf(array.dtype));
    return lanes_ > 1 && array.space != Space::Register && isAlignedRun(address, lanes_, alignment);
  }

  std::string guard(const Address& address) {
    return address.mask == always() ? "" : fmt::format("if ({}) ", index(address.mask));
  }

  // Statements.

  void printStatements(const Block& block) {
    for (const Statement& statement : block) {
      lanes_ = statement.lanes();
      std::visit([&](const auto& instruction) { print(instruction, statement); },
                 statement.instruction);
    }
  }

  void printBody(const Statement& statement) {
    const auto outerNames = names_;
    ++depth_;
    printStatements(statement.body);
    --depth_;
    line("}}");
    names_ = outerNames;
  }

  void print(const Literal& literal, const Statement& s) {
    literals_[s.result.id] = literalText(literal.value);
  }
  void print(const Index& of, const Statement& s) { defineLanes(s.result, index(of.expr)); }

  void print(const Compute& compute, const Statement& s) {
    std::vector<std::string> operands;
    operands.reserve(s.operands.size());
    for (const Vector& operand : s.operands) operands.push_back(element(operand));
    defineLanes(s.result,
                operationText(compute.opcode, s.operands.back().dtype, s.result.dtype, operands));
  }

  void print(const Load& load, const Statement& s) {
    const Address& address = load.address;
    const bool whole = movesWhole(address);
    std::string text =
        whole ? fmt::format("load<{}>(&{})", lanes_, place(address, lane(lanes_))) : place(address);
    if (address.mask != always()) {
      text = fmt::format("{} ? {} : {}{{}}", index(address.mask), text,
                         whole ? typeOf(s.result) : typeName(s.result.dtype));
    }
    whole ? defineWhole(s.result, text) : defineLanes(s.result, text);
  }

  void print(const Store& store, const Statement& s) {
    const Address& address = store.address;
    const Vector& value = s.operands[0];
    const std::string condition = guard(address);
    if (movesWhole(address)) {
      if (literals_.contains(value.id)) {
        // The literal may be defined in an outer block, so its vector gets a block of its own.
        return line("{}{{ {} fill; FOR_LANES({}) fill[lane] = {}; store(&{}, fill); }}", condition,
                    typeOf(value), lanes_, element(value), place(address, lane(lanes_)));
      }
      return line("{}store(&{}, {});", condition, place(address, lane(lanes_)), nameOf(value));
    }
    line("{}{}{} = {};", lanes_ == 1 ? "" : fmt::format("FOR_LANES({}) ", lanes_), condition,
         place(address), element(value));
  }

  void print(const Join&, const Statement& s) {
    std::vector<std::string> elements;
    for (const Vector& piece : s.operands) {
      for (int i = 0; i < piece.lanes; ++i) elements.push_back(element(piece, std::to_string(i)));
    }
    defineWhole(s.result, fmt::format("{{{{{}}}}}", fmt::join(elements, ", ")));
  }

  void print(const Extract& extract, const Statement& s) {
    defineLanes(s.result, element(s.operands[0], index(extract.first + lane(lanes_))));
  }

  void print(const Shuffle& shuffle, const Statement& s) {
    defineLanes(s.result, fmt::format("shuffle({}, {})", element(s.operands[0]), shuffle.distance));
  }

  void print(const LoadMatrices& load, const Statement& s) {
    defineWhole(s.result, fmt::format("loadMatrices(&{})", place(load.address)));
  }

  void print(const MatrixMultiply& multiply, const Statement& s) {
    defineWhole(s.result,
                fmt::format("mma_{}({}, {}, {})", toString(multiply.factor), nameOf(s.operands[0]),
                            nameOf(s.operands[1]), nameOf(s.operands[2])));
  }

  void print(const Bind& binding, const Statement& s) {
    bind(binding.symbol, nameOf(binding.symbol),
         s.operands.empty() ? index(binding.expr) : element(s.operands[0]));
  }

  void print(const Loop& loop, const Statement& s) {
    const std::string extent = index(loop.extent);
    if (loop.kind == LoopKind::Unrolled) line("#pragma unroll");
    line("for (Index {0} = 0; {0} < {1}; ++{0}) {{", nameOf(loop.index), extent);
    printBody(s);
  }

  void print(const If& branch, const Statement& s) {
    line("if ({}) {{", index(branch.condition));
    printBody(s);
  }

  void print(const Barrier&, const Statement&) { line("__syncthreads();"); }

  void print(const AsyncCopy& copy, const Statement&) {
    const std::vector<std::string> arguments{place(copy.to), arrayName(copy.from),
                                             index(copy.from.offset), index(copy.from.mask)};
    line("asyncCopy(&{});", fmt::join(arguments, ", "));
  }
  void print(const AsyncCommit&, const Statement&) { line("asyncCommit();"); }
  void print(const AsyncWait& wait, const Statement&) { line("asyncWait<{}>();", wait.pending); }
  static void print(const Prefetch&, const Statement&) {
    internalError("CUDA kernels do not prefetch");
  }

  const std::string& symbol_;
  const Kernel& kernel_;
  std::string& text_;
  bool wideIndices_ = false;
  std::set<ArrayId> written_;
  size_t depth_ = 0;
  /// Of the statement being printed.
  int lanes_ = 1;
  int temporaries_ = 0;
  /// The expressions that have a variable in scope.
  std::map<Expr, std::string, Expr::Order> names_;
  std::map<int, std::string> literals_;
};

}  // namespace
}  // namespace cuda

void emit(const std::vector<NamedKernel>& kernels, const CudaTarget&, Code& code) {
  std::string functions;
  for (const NamedKernel& kernel : kernels) cuda::KernelPrinter(kernel, functions).print();

  // Each of the narrow floats' headers costs nvcc a quarter of a second.
  const auto mentions = [&](std::string_view word) {
    return functions.find(word) != std::string::npos;
  };
  code.source = std::string(cuda::kPrelude) + "\n#include <math.h>\n#include <stdint.h>\n";
  if (mentions("__half")) code.source += "#include <cuda_fp16.h>\n";
  if (mentions("__nv_bfloat16")) code.source += "#include <cuda_bf16.h>\n";
  code.source += functions;
}

}  // namespace salicon
