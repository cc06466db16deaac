// Prints kernels as CUDA C++, statement for statement.
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <map>
#include <ranges>

#include "backend/common/counts.h"
#include "backend/cuda/emit/emit.h"
#include "backend/cuda/emit/function_text.h"
#include "backend/cuda/emit/identifiers.h"
#include "backend/cuda/emit/scalar_syntax.h"
#include "backend/cuda/emit/wgmma_syntax.h"
#include "backend/cuda/tile/gpus.h"
#include "ir/support/error.h"
#include "runtime/core/tables.h"

namespace salicon {
namespace cuda {
namespace {

using namespace kernel;
using kernel::If;
using kernel::Loop;

constexpr std::string_view kPrelude =
#include "backend/cuda/emit/prelude.inc"
    ;
constexpr std::string_view kHopperPrelude =
#include "backend/cuda/emit/hopper.inc"
    ;
constexpr std::string_view kFloat8Prelude =
#include "backend/cuda/emit/float8.inc"
    ;

bool needsWideIndices(const Kernel& kernel) {
  bool wide = false;
  forEachStatement(kernel.body, [&](const Statement& statement) {
    wide |= !std::ranges::all_of(expressionsOf(statement), fitsInt32);
  });
  return wide;
}

/// Where each shared array starts, and last where they end.
std::vector<int64_t> sharedOffsets(const Kernel& kernel) {
  std::vector<int64_t> offsets;
  int64_t end = 0;
  for (const Array& array : kernel.arrays) {
    offsets.push_back(tilesIn(end, array.alignment) * array.alignment);
    if (array.space == Space::Shared) end = offsets.back() + array.size * bytesOf(array.dtype);
  }
  offsets.push_back(end);
  return offsets;
}

/// A kernel's shared arrays are dynamic only if they are too large to be static.
int64_t dynamicSharedBytes(const Kernel& kernel) {
  constexpr int64_t kMostStaticBytes = 48 << 10;
  const int64_t bytes = sharedOffsets(kernel).back();
  return bytes > kMostStaticBytes ? bytes : 0;
}

bool calls(const Block& block, std::string_view intrinsic) {
  bool isCalled = false;
  forEachStatement(block, [&](const Statement& statement) {
    isCalled |= statement.as<Intrinsic>() && statement.as<Intrinsic>()->name == intrinsic;
  });
  return isCalled;
}

class KernelPrinter {
 public:
  /// With `startsEarly`, the kernel may be launched while the one before it runs.
  KernelPrinter(const Kernel& kernel, bool startsEarly)
      : kernel_(kernel),
        startsEarly_(startsEarly),
        identifiers_(kernel),
        body_(needsWideIndices(kernel)) {
    for (const Array& array : kernel.arrays) arrayNames_.push_back(array.name);
  }

  std::string print(const std::string& symbol) {
    declareArrays();
    std::vector<std::string> parameters;
    parameters.reserve(kernel_.parameters.size());
    for (const Parameter& parameter : kernel_.parameters) {
      parameters.push_back(std::visit([&](const auto& each) { return declare(each); }, parameter));
    }
    for (const TensorMap& map : kernel_.tensorMaps) {
      mapNames_.push_back(identifiers_.add("map", arrayNames_[map.buffer]));
      parameters.push_back("const __grid_constant__ TensorMap " + mapNames_.back());
    }
    if (startsEarly_ && !calls(kernel_.body, "awaitPredecessor")) line("awaitPredecessor();");
    const auto used = symbolsUsedIn(kernel_.body);
    if (used.contains(kernel_.taskIndex)) body_.bind(kernel_.taskIndex, "block", "blockIdx.x");
    if (used.contains(kernel_.threadIndex))
      body_.bind(kernel_.threadIndex, "thread", "threadIdx.x");
    printStatements(kernel_.body);
    return fmt::format("extern \"C\" __global__ void {} {}(\n    {}) {{\n{}}}\n", attributes(),
                       symbol, fmt::join(parameters, ",\n    "), body_.text());
  }

 private:
  template <typename... Arguments>
  void line(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    body_.line(fmt::format(format, std::forward<Arguments>(arguments)...));
  }

  std::string index(Expr expr) { return body_.index(expr); }

  /// A persistent block has a multiprocessor to itself, and with it all the registers.
  std::string attributes() const {
    const bool takesAllRegisters =
        kernel_.persistentBlocks > 0 || calls(kernel_.body, "takeAllRegisters");
    std::string text =
        fmt::format("__launch_bounds__({}{})", kernel_.threads, takesAllRegisters ? ", 1" : "");
    if (kernel_.clusterBlocks == 1) return text;
    return text + fmt::format(" __cluster_dims__({}, 1, 1)", kernel_.clusterBlocks);
  }

  void declareArrays() {
    const bool isDynamic = dynamicSharedBytes(kernel_) > 0;
    const bool isSwizzled = std::ranges::any_of(
        kernel_.arrays, [](const Array& array) { return array.alignment > Array().alignment; });
    const std::vector<int64_t> offsets = sharedOffsets(kernel_);
    for (auto offset = offsets.begin(); const Array& array : kernel_.arrays) {
      const std::string type = typeName(array.dtype);
      if (array.space == Space::Register) {
        line("{} {}[{}];", type, array.name, array.size);
      } else if (array.space == Space::Shared && isDynamic) {
        line("{0}* const {1} = reinterpret_cast<{0}*>({2} + {3});", type, array.name,
             isSwizzled ? "swizzledShared" : "dynamicShared", *offset);
      } else if (array.space == Space::Shared) {
        line("__shared__ __align__({}) {} {}[{}];", array.alignment, type, array.name, array.size);
      }
      ++offset;
    }
  }

  /// No two of a step's buffers overlap unless both are only read, so all may be `restrict`. But
  /// that would also let a store move past the fence before an arrival, or past a barrier behind
  /// which another thread reads a workspace or a stage's result. And it promises that nothing else
  /// writes the buffer while the kernel runs, which the kernel before it may.
  std::string declare(const BufferParameter& buffer) {
    bool arrives = false;
    forEachStatement(kernel_.body, [&](const Statement& statement) {
      arrives |= statement.as<Arrive>() != nullptr;
    });
    const bool isShared =
        (buffer.isWritten && (arrives || buffer.role == "workspace" || buffer.role == "stage")) ||
        (startsEarly_ && buffer.role != "weights");
    arrayNames_[buffer.array] = identifiers_.add(buffer.role, buffer.tensor);
    return fmt::format("{}{}* {}{}", buffer.isWritten ? "" : "const ",
                       typeName(kernel_.arrays[buffer.array].dtype),
                       isShared ? "" : "__restrict__ ", arrayNames_[buffer.array]);
  }

  /// The body uses a copy, which may be narrower.
  std::string declare(const DimensionParameter& dimension) {
    const std::string name = identifiers_.add("dimension", dimension.symbol.name());
    body_.bind(dimension.symbol, identifiers_.add("dim", dimension.symbol.name()), name);
    return "int64_t " + name;
  }

  // Values.

  static std::string nameOf(const SsaValue& value) { return fmt::format("v{}", value.id); }

  static std::string typeOf(const SsaValue& value) {
    return value.lanes == 1 ? typeName(value.dtype)
                            : fmt::format("Vec<{}, {}>", typeName(value.dtype), value.lanes);
  }

  std::string element(const SsaValue& value, std::string_view which = "lane") const {
    if (const auto found = literals_.find(value.id); found != literals_.end()) return found->second;
    return value.lanes == 1 ? nameOf(value) : fmt::format("{}[{}]", nameOf(value), which);
  }

  std::string whole(const SsaValue& value) const {
    if (value.lanes == 1) return element(value);
    if (!literals_.contains(value.id)) return nameOf(value);
    return fmt::format("repeat<{}>({})", value.lanes, element(value));
  }

  void defineLanes(const SsaValue& result, const std::string& text) {
    if (result.lanes == 1) return defineWhole(result, text);
    line("{0} {1}; FOR_LANES({2}) {1}[lane] = {3};", typeOf(result), nameOf(result), result.lanes,
         text);
  }

  void defineWhole(const SsaValue& result, const std::string& text) {
    line("const {} {} = {};", typeOf(result), nameOf(result), text);
  }

  // Memory.

  std::string place(const Address& address, Expr less = 0) {
    return fmt::format("{}[{}]", arrayNames_[address.array], index(address.offset - less));
  }

  bool movesWhole(const Address& address, int lanes) const {
    const Array& array = kernel_.arrays[address.array];
    const int alignment = std::min(lanes, kVectorBytes / bytesOf(array.dtype));
    return lanes > 1 && array.space != Space::Register && isAlignedRun(address, lanes, alignment);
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

  void printBody(const Statement& statement, const std::string& head, Expr symbol = 0) {
    body_.open(head, symbol);
    printStatements(statement.body);
    body_.close();
  }

  void print(const Literal& literal, const Statement& s) {
    literals_[s.result.id] = literalText(literal.value);
  }
  void print(const Index& of, const Statement& s) { defineLanes(s.result, index(of.expr)); }

  void print(const Compute& compute, const Statement& s) {
    const DType coded = isCoded(s.result.dtype) ? s.result.dtype : s.operands[0].dtype;
    if (compute.opcode == Opcode::Cast && isCoded(coded)) {
      return defineWhole(s.result, fmt::format("castFloat8<{}>({})", coded == DType::F8E5M2,
                                               whole(s.operands[0])));
    }
    if (compute.opcode == Opcode::Cast && isNarrowFloat(s.result.dtype) && lanes_ % 2 == 0) {
      return defineWhole(s.result,
                         fmt::format("narrow<{}, {}>({})", typeName(s.result.dtype),
                                     s.result.dtype == DType::BF16, whole(s.operands[0])));
    }
    std::vector<std::string> operands;
    operands.reserve(s.operands.size());
    for (const SsaValue& operand : s.operands) operands.push_back(element(operand));
    defineLanes(s.result,
                operationText(compute.opcode, s.operands.back().dtype, s.result.dtype, operands));
  }

  /// Loads a shorter vector, if neighbouring lanes share an element, as those of packed weights do.
  bool printRepeatingLoad(const Address& address, const SsaValue& result) {
    if (address.mask.dependsOn(lane(lanes_))) return false;
    for (int repeats = 2; repeats < lanes_; repeats *= 2) {
      const Expr first = address.offset - floorDiv(lane(lanes_), repeats);
      const int lanes = lanes_ / repeats;
      const Address run{address.array, first + lane(lanes), address.mask};
      if (first.dependsOn(lane(lanes_)) || !movesWhole(run, lanes)) continue;
      line("const auto {}_once = {};", nameOf(result), wholeLoad(run, lanes));
      defineLanes(result, fmt::format("{}_once[lane / {}]", nameOf(result), repeats));
      return true;
    }
    return false;
  }

  std::string wholeLoad(const Address& address, int lanes) {
    const std::string from = place(address, lane(lanes));
    if (address.mask == always()) return fmt::format("load<{}>(&{})", lanes, from);
    return fmt::format("load<{}>(&{}, {})", lanes, from, index(address.mask));
  }

  void print(const Load& load, const Statement& s) {
    const Address& address = load.address;
    if (movesWhole(address, lanes_)) return defineWhole(s.result, wholeLoad(address, lanes_));
    if (printRepeatingLoad(address, s.result)) return;
    const std::string from = place(address);
    if (address.mask == always()) return defineLanes(s.result, from);
    defineLanes(s.result, fmt::format("{} ? {} : {}{{}}", index(address.mask), from,
                                      typeName(s.result.dtype)));
  }

  void print(const Store& store, const Statement& s) {
    const Address& address = store.address;
    const SsaValue& value = s.operands[0];
    const std::string condition = guard(address);
    if (movesWhole(address, lanes_)) {
      const bool isShared = kernel_.arrays[address.array].space == Space::Shared;
      return line("{}store<{}>(&{}, {});", condition, isShared, place(address, lane(lanes_)),
                  whole(value));
    }
    line("{}{}{} = {};", lanes_ == 1 ? "" : fmt::format("FOR_LANES({}) ", lanes_), condition,
         place(address), element(value));
  }

  void print(const Join&, const Statement& s) {
    std::vector<std::string> elements;
    for (const SsaValue& piece : s.operands) {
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

  void print(const Ballot&, const Statement& s) {
    defineWhole(s.result, fmt::format("__ballot_sync(0xFFFFFFFFU, {})", element(s.operands[0])));
  }

  void print(const CountBits&, const Statement& s) {
    defineLanes(s.result, fmt::format("__popc{}({})", bytesOf(s.result.dtype) == 8 ? "ll" : "",
                                      element(s.operands[0])));
  }

  void print(const ShiftRight&, const Statement& s) {
    defineLanes(s.result, fmt::format("{} >> {}", element(s.operands[0]), element(s.operands[1])));
  }

  void print(const AtomicAdd& add, const Statement& s) {
    const std::string call =
        fmt::format("atomicAdd(&{}, {})", place(add.address), element(s.operands[0]));
    const Expr mask = add.address.mask;
    defineWhole(s.result, mask == always() ? call : fmt::format("{} ? {} : 0", index(mask), call));
  }

  void print(const Reinterpret&, const Statement& s) {
    defineWhole(s.result, fmt::format("bitcast<{}>({})", typeOf(s.result), whole(s.operands[0])));
  }

  void print(const PowerOfTwo&, const Statement& s) {
    defineLanes(s.result, fmt::format("powerOfTwo({})", element(s.operands[0])));
  }

  void print(const Arrive& arrive, const Statement& s) {
    const std::string counter = place(arrive.address);
    const std::string blocks = index(arrive.blocks);
    const std::string among =
        arrive.barrier.threads == 0 ? "" : ", " + namedBarrier(arrive.barrier);
    defineWhole(s.result, fmt::format("arrive(&{}, {}{})", counter, blocks, among));
  }

  void print(const LoadMatrices& load, const Statement& s) {
    defineWhole(s.result,
                fmt::format("loadMatrices<{}>(&{})", load.transposed, place(load.address)));
  }

  void print(const MatrixMultiply& multiply, const Statement& s) {
    defineWhole(s.result,
                fmt::format("mma_{}({}, {}, {})", toString(multiply.operandType),
                            nameOf(s.operands[0]), nameOf(s.operands[1]), nameOf(s.operands[2])));
  }

  void print(const Bind& bind, const Statement& s) {
    // A plan's symbol, such as a loop's index, may have any name.
    const std::string& name = bind.symbol.name();
    body_.bind(
        bind.symbol,
        name.starts_with('%') ? FunctionText::nameOf(bind.symbol) : identifiers_.add("dim", name),
        s.operands.empty() ? index(bind.expr) : element(s.operands[0]));
  }

  void print(const Loop& loop, const Statement& s) {
    printBody(s,
              fmt::format("{0}for (Index {1} = 0; {1} < {2}; ++{1})",
                          loop.kind == LoopKind::Unrolled ? "#pragma unroll\n"
                          : loop.kind == LoopKind::Rolled ? "#pragma unroll 1\n"
                                                          : "",
                          FunctionText::nameOf(loop.index), index(loop.extent)),
              loop.index);
  }

  void print(const If& branch, const Statement& s) {
    printBody(s, fmt::format("if ({})", index(branch.condition)));
  }

  void print(const Break& exit, const Statement&) { line("if ({}) break;", index(exit.condition)); }

  std::string namedBarrier(const Barrier& barrier) {
    return fmt::format("{}, {}", index(barrier.id), barrier.threads);
  }

  void print(const Barrier& barrier, const Statement&) {
    barrier.threads == 0 ? line("__syncthreads();") : line("syncAmong({});", namedBarrier(barrier));
  }

  void print(const WarpgroupMultiply& multiply, const Statement& s) {
    const std::string accumulators = place(multiply.address);
    line("{}(&{}, {}, {}, {});", wgmmaName(s), accumulators, whole(s.operands[0]),
         whole(s.operands[1]), index(multiply.accumulates));
  }

  void print(const Intrinsic& call, const Statement& s) {
    std::vector<std::string> arguments;
    if (call.tensorMap) arguments.push_back(mapNames_.at(*call.tensorMap));
    for (const Address& address : call.addresses) arguments.push_back("&" + place(address));
    for (Expr expr : call.indices) arguments.push_back(index(expr));
    for (const SsaValue& operand : s.operands) arguments.push_back(whole(operand));
    const std::string constants =
        call.constants.empty() ? "" : fmt::format("<{}>", fmt::join(call.constants, ", "));
    const std::string text =
        fmt::format("{}{}({})", call.name, constants, fmt::join(arguments, ", "));
    s.result.id < 0 ? line("{};", text) : defineWhole(s.result, text);
  }

  void print(const AsyncCopy& copy, const Statement&) {
    const std::vector<std::string> arguments{place(copy.to), "&" + place(copy.from),
                                             index(copy.from.mask)};
    line("asyncCopy(&{});", fmt::join(arguments, ", "));
  }
  void print(const AsyncCommit&, const Statement&) { line("asyncCommit();"); }
  void print(const AsyncWait& wait, const Statement&) { line("asyncWait<{}>();", wait.pending); }
  static void print(const auto&, const Statement&) {
    internalError("a CUDA kernel holds an operation of the CPU");
  }

  const Kernel& kernel_;
  bool startsEarly_;
  Identifiers identifiers_;
  std::vector<std::string> arrayNames_;
  std::vector<std::string> mapNames_;
  FunctionText body_;
  /// Of the statement being printed.
  int lanes_ = 1;
  std::map<int, std::string> literals_;
};

}  // namespace
}  // namespace cuda

namespace {

/// nvcc's front end takes one core, and a second or two for this much source. More goes in parts.
constexpr size_t kLeastLettersInAPart = 100'000;

std::string joinParts(const std::vector<std::string>& parts) {
  if (parts.size() == 1) return parts.front();
  std::string text;
  for (int index = 0; const std::string& part : parts) {
    text += fmt::format("\n#if !defined(SALICON_PART) || SALICON_PART == {}\n{}\n#endif\n", index++,
                        part);
  }
  return text;
}

}  // namespace

void emit(const std::vector<NamedKernel>& kernels, const CudaTarget& target, Code& code) {
  const bool startsEarly = cuda::typicalGpu(target).startsKernelsEarly();
  std::vector<std::string> texts;
  size_t total = 0;
  for (const NamedKernel& named : kernels) {
    texts.push_back("\n" + named.comment +
                    cuda::KernelPrinter(named.kernel, startsEarly).print(named.symbol));
    total += texts.back().size();
  }
  // The parts do not depend on this machine's cores, since the library must not.
  const size_t wanted =
      std::bit_floor(std::clamp<size_t>(total / kLeastLettersInAPart, 1, kSaliconMostFatbins));
  std::vector<std::string> parts(1);
  for (size_t index = 0, before = 0; const NamedKernel& named : kernels) {
    if (before * wanted >= parts.size() * total) parts.emplace_back();
    parts.back() += texts[index];
    before += texts[index++].size();
    for (KernelCall& call : code.calls | std::views::join) {
      if (call.symbol != named.symbol) continue;
      call.sharedBytes = cuda::dynamicSharedBytes(named.kernel);
      call.awaitsPredecessor = startsEarly;
      call.part = static_cast<int>(parts.size()) - 1;
    }
  }
  code.parts = static_cast<int>(parts.size());
  const std::string functions = cuda::wgmmaHelpers(kernels) + joinParts(parts);

  // Each of the narrow floats' headers costs nvcc a quarter of a second.
  const auto mentions = [&](std::string_view word) {
    return functions.find(word) != std::string::npos;
  };
  code.source = cuda::kPrelude;
  if (startsEarly) code.source += "\n" + std::string(cuda::kHopperPrelude);
  if (mentions("castFloat8") || mentions("mma_f8"))
    code.source += "\n" + std::string(cuda::kFloat8Prelude);
  code.source += "\n#include <math.h>\n#include <stdint.h>\n";
  if (mentions("__half")) code.source += "#include <cuda_fp16.h>\n";
  if (mentions("__nv_bfloat16")) code.source += "#include <cuda_bf16.h>\n";
  code.source += functions;
}

}  // namespace salicon
