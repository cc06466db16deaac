#include <fmt/ranges.h>

#include "ir/kernel/kernel.h"
#include "ir/support/overloaded.h"

namespace salicon::kernel {
namespace {

using salicon::toString;

std::string declaration(Expr symbol) {
  return fmt::format("{} in {}..{}", toString(symbol), symbol.bounds().min, symbol.bounds().max);
}

std::string listOf(const std::vector<Expr>& exprs) {
  std::vector<std::string> texts;
  texts.reserve(exprs.size());
  for (Expr expr : exprs) texts.push_back(toString(expr));
  return fmt::format("({})", fmt::join(texts, ", "));
}

std::string barrierText(const Barrier& barrier) {
  if (barrier.threads == 0) return "";
  return fmt::format(" {} of {} threads", toString(barrier.id), barrier.threads);
}

std::string tensorMapText(const Kernel& kernel, const TensorMap& map) {
  std::string text =
      fmt::format("tensor_map of {} + {}: {} bytes{}, extents {} strides {} box {} swizzle {}",
                  kernel.arrays[map.buffer].name, toString(map.start), map.elementBytes,
                  map.roundsToTF32 ? " as tf32" : "", listOf(map.extents), listOf(map.strides),
                  map.box, map.swizzleBytes);
  if (!map.im2col) return text;
  return text + fmt::format(" im2col {} to {} by {}", map.im2col->lowerCorner,
                            map.im2col->upperCorner, map.im2col->strides);
}

std::string head(const Instruction& instruction) {
  using Text = std::string;
  return std::visit(
      Overloaded{
          [](const Literal& literal) { return toString(literal.value); },
          [](const Index& index) { return "index " + toString(index.expr); },
          [](const Compute& compute) { return Text(infoOf(compute.opcode).name); },
          [](const Load&) { return Text("load"); },
          [](const Join&) { return Text("join"); },
          [](const Extract& extract) { return fmt::format("extract[{}]", extract.first); },
          [](const Shuffle& shuffle) { return fmt::format("shuffle[{}]", shuffle.distance); },
          [](const Ballot&) { return Text("ballot"); },
          [](const CountBits&) { return Text("count_bits"); },
          [](const ShiftRight&) { return Text("shift_right"); },
          [](const AtomicAdd&) { return Text("atomic_add"); },
          [](const Reinterpret&) { return Text("reinterpret"); },
          [](const PowerOfTwo&) { return Text("power_of_two"); },
          [](const Arrive& arrive) {
            return fmt::format("arrive[{}]{}", toString(arrive.blocks),
                               barrierText(arrive.barrier));
          },
          [](const LoadMatrices& load) {
            return Text(load.transposed ? "load_transposed_matrices" : "load_matrices");
          },
          [](const MatrixMultiply& mma) {
            return fmt::format("mma[{}]", toString(mma.operandType));
          },
          [](const DotProduct&) { return Text("dot"); },
          [](const Store&) { return Text("store"); },
          [](const Bind& bind) {
            return fmt::format("bind {} = {}", declaration(bind.symbol), toString(bind.expr));
          },
          [](const Loop& loop) {
            return fmt::format("{} {} < {}",
                               loop.kind == LoopKind::Unrolled ? "unroll"
                               : loop.kind == LoopKind::Rolled ? "rolled"
                                                               : "for",
                               toString(loop.index), toString(loop.extent));
          },
          [](const If& branch) { return "if " + toString(branch.condition); },
          [](const Break& exit) { return "break if " + toString(exit.condition); },
          [](const Barrier& barrier) { return "barrier" + barrierText(barrier); },
          [](const AsyncCopy&) { return Text("async_copy"); },
          [](const AsyncCommit&) { return Text("async_commit"); },
          [](const AsyncWait& wait) { return fmt::format("async_wait[{}]", wait.pending); },
          [](const Prefetch&) { return Text("prefetch"); },
          [](const WarpgroupMultiply& it) {
            return fmt::format("wgmma[{}, {}{}, {}{}] adding if {}", it.n, toString(it.lhsType),
                               it.transposesLhs ? " transposed" : "", toString(it.rhsType),
                               it.transposesRhs ? " transposed" : "", toString(it.accumulates));
          },
          [](const Intrinsic& call) {
            return fmt::format("{}{}{}{}", call.name, call.constants, listOf(call.indices),
                               call.tensorMap ? fmt::format(" map {}", *call.tensorMap) : "");
          },
      },
      instruction);
}

void print(const Kernel& kernel, const Block& block, int indent, std::string& text) {
  for (const Statement& statement : block) {
    text.append(indent, ' ');
    if (const SsaValue& result = statement.result; result.id >= 0) {
      text += fmt::format("v{}: {}x{} = ", result.id, result.lanes, toString(result.dtype));
    }
    text += head(statement.instruction);
    for (const auto& [array, offset, mask] : addressesOf(statement)) {
      text += fmt::format(" {}[{}{}]", kernel.arrays[array].name, toString(offset),
                          mask == always() ? "" : " if " + toString(mask));
    }
    for (const SsaValue& operand : statement.operands) text += fmt::format(" v{}", operand.id);
    text += '\n';
    print(kernel, statement.body, indent + 2, text);
  }
}

}  // namespace

std::string toString(const Kernel& kernel) {
  std::string text = fmt::format("kernel of {} tasks x {} threads\n",
                                 salicon::toString(kernel.tasks), kernel.threads);
  if (kernel.persistentBlocks > 0) {
    text += fmt::format("  persistent on {} blocks, in clusters of {}\n", kernel.persistentBlocks,
                        kernel.clusterBlocks);
  }
  for (const TensorMap& map : kernel.tensorMaps) text += "  " + tensorMapText(kernel, map) + '\n';
  for (Expr dimension : dimensionsOf(kernel)) text += "  " + declaration(dimension) + '\n';
  for (const Array& array : kernel.arrays) {
    text += fmt::format("  {}: {}", array.name, salicon::toString(array.dtype));
    if (array.space != Space::Global) {
      text +=
          fmt::format("[{}] {}", array.size, array.space == Space::Shared ? "shared" : "register");
    }
    text += '\n';
  }
  print(kernel, kernel.body, 2, text);
  return text;
}

}  // namespace salicon::kernel
