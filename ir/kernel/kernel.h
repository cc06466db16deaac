#pragma once

#include <functional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "ir/kernel/tensor_map.h"
#include "ir/types/opcode.h"

/// The kernel IR: structured SSA over short vectors, shared by both targets.
///
/// Indices and masks are integer expressions, not SSA values. Inside a vector statement they may
/// mention the symbol `lane(n)`, so one form covers contiguous, repeated, strided and scattered
/// accesses, and an emitter tells them apart by `strideOf(offset, lane(n))`.
namespace salicon::kernel {

/// The position within a vector of `lanes` elements: 0 if there is only one.
Expr lane(int lanes);

/// A vector in SSA form. A scalar has one lane. The narrow floats can only be loaded, stored and
/// cast to or from F32.
struct SsaValue {
  int id = -1;
  DType dtype = DType::F32;
  int lanes = 1;
};

enum class Space : uint8_t {
  Global,    ///< What a BufferParameter points to.
  Shared,    ///< One for each CUDA block.
  Register,  ///< One for each thread. It stays in registers if its offsets unroll to constants.
};

struct Array {
  std::string name;
  Space space = Space::Global;
  DType dtype = DType::F32;
  /// In elements. Unused in the global space.
  int64_t size = 0;
  /// In bytes, for a shared array. At the least it starts in the first bank.
  int64_t alignment = 128;
};

/// An index into Kernel::arrays.
using ArrayId = int;

struct Address {
  ArrayId array = 0;
  /// In elements.
  Expr offset;
  /// Lanes where this is false touch no memory.
  Expr mask = always();
};

/// Whether the lanes are neighbours that share one mask and start at a multiple of `alignment`.
bool isAlignedRun(const Address& address, int lanes, int64_t alignment);

/// Waits for all threads of the block or, if `threads` is not 0, for that many at the barrier `id`.
struct Barrier {
  Expr id;
  int threads = 0;
};

// Statements that define a vector.

struct Literal {
  Scalar value;
};
/// An integer expression as I64, or a condition as Bool.
struct Index {
  Expr expr;
};
struct Compute {
  Opcode opcode;
};
/// Masked lanes are 0.
struct Load {
  Address address;
};
/// Joins its operands' lanes.
struct Join {};
/// Takes its operand's lanes from `first` on.
struct Extract {
  int first = 0;
};
/// Its operand's bytes, as more or fewer lanes of another type.
struct Reinterpret {};
/// `ex2.approx.ftz`: 2 to the power of an F32, within two last places, and 0 if that is subnormal.
struct PowerOfTwo {};
/// A barrier that counts the block in at a U32. It gives true in the last of `blocks` to arrive,
/// which sees what the others wrote before they did, and which leaves the counter at 0 again.
struct Arrive {
  Address address;
  Expr blocks = 1;
  Barrier barrier;
};
/// The operand of the thread in the warp whose index differs by the bits of `distance`.
struct Shuffle {
  int distance = 0;
};
/// A U32 with a bit for each place where a Bool holds, from the lowest: on the CPU its operand's
/// lanes, of which there are at most 32, and on CUDA the threads of the warp, which all take part.
struct Ballot {};
/// The set bits of an unsigned integer, as the same type.
struct CountBits {};
/// Operands: an unsigned integer, and by how many bits, which are fewer than it has.
struct ShiftRight {};
/// CUDA only. Adds an I32 to memory as one indivisible step, and gives what was there. Threads take
/// their turns in any order, which must not show in a kernel's results.
struct AtomicAdd {
  Address address;
};
/// `ldmatrix`: four 8x8 matrices of 16-bit elements, as four U32. Thread `t` of the warp gives the
/// address of row `t % 8` of matrix `t / 8`.
struct LoadMatrices {
  Address address;
  bool transposed = false;
};
/// `mma.sync` on fragments with M = 16, N = 8 and 32 bytes of K: four U32 of A, two U32 of B, and
/// four accumulators. Operands of F32 are rounded to TF32, and an A of U8 goes with a B of I8.
struct MatrixMultiply {
  DType operandType = DType::F16;
};
/// Operands: `n` elements, `n` elements for each lane of the accumulators, and the accumulators, to
/// which it adds the products. `n` elements fill 32 bits: two I16, two BF16, or four U8 by four I8.
/// Four I8 go with four U8. For bytes the accumulators may instead be twice as many I16, which is
/// faster without an instruction for four. Each then takes two products, which must fit.
struct DotProduct {};

// Statements that act.

struct Store {
  Address address;
};
/// Gives a symbol, for the rest of the block, the value of its operand or else of `expr`.
struct Bind {
  Expr symbol;
  Expr expr;
};
/// A compiler may unroll a Serial loop. nvcc leaves a Rolled one as it is.
enum class LoopKind : uint8_t { Serial, Unrolled, Rolled };
struct Loop {
  LoopKind kind = LoopKind::Serial;
  Expr index;
  Expr extent;
};
struct If {
  Expr condition;
};
/// Leaves the innermost Loop if the condition holds. That loop is not Unrolled.
struct Break {
  Expr condition;
};
/// `cp.async`: starts copying 16 bytes to shared memory, or zeros if `from` is masked.
struct AsyncCopy {
  Address to;
  Address from;
};
/// Closes a group of this thread's asynchronous copies.
struct AsyncCommit {};
/// Waits until no more than `pending` groups are in flight.
struct AsyncWait {
  int pending = 0;
};
/// A hint to bring an address, which need not be valid, into the second-level cache.
struct Prefetch {
  Address address;
};
/// `wgmma.mma_async`: starts multiplying 64 lines by `n`, over 32 bytes of K, into the registers
/// from `address` on. Operands: the left matrix, as a descriptor or as four U32, and the right
/// one's descriptor.
struct WarpgroupMultiply {
  Address address;
  int n = 8;
  DType lhsType = DType::F16;
  DType rhsType = DType::F16;
  /// The lines in shared memory are indices of K. Only 16-bit types can be read so.
  bool transposesLhs = false;
  bool transposesRhs = false;
  /// Otherwise it overwrites the registers.
  Expr accumulates = always();
};

/// A call of a helper in the CUDA prelude, for an instruction that nothing here need understand:
/// `name<constants>(tensorMap, addresses, indices, operands)`. One with a result has no other
/// effect. It writes no global array.
struct Intrinsic {
  std::string name;
  std::vector<int64_t> constants;
  std::vector<Address> addresses;
  std::vector<Expr> indices;
  /// An index into Kernel::tensorMaps.
  std::optional<int> tensorMap;
};

using Instruction =
    std::variant<Literal, Index, Compute, Load, Join, Extract, Reinterpret, PowerOfTwo, Arrive,
                 Shuffle, Ballot, CountBits, ShiftRight, AtomicAdd, LoadMatrices, MatrixMultiply,
                 DotProduct, Store, Bind, Loop, If, Break, Barrier, AsyncCopy, AsyncCommit,
                 AsyncWait, Prefetch, WarpgroupMultiply, Intrinsic>;

struct Statement;
using Block = std::vector<Statement>;

struct Statement {
  Instruction instruction;
  std::vector<SsaValue> operands;
  /// Its id is -1 if the statement defines nothing.
  SsaValue result;
  /// Of a Loop or an If.
  Block body;

  template <typename Kind>
  const Kind* as() const {
    return std::get_if<Kind>(&instruction);
  }

  /// The width of a statement that defines or stores a vector.
  int lanes() const { return as<Store>() ? operands[0].lanes : result.lanes; }
};

/// A pointer to a global array.
struct BufferParameter {
  ArrayId array = 0;
  /// What it is to the kernel: "in", "weights", "out" and so on.
  std::string role;
  /// The name of the tensor, which is a user's text. It is only for readers of generated code.
  std::string tensor;
  bool isWritten = false;
};

/// An `int64_t` that gives one of the plan's symbols its value.
struct DimensionParameter {
  Expr symbol;
};

using Parameter = std::variant<BufferParameter, DimensionParameter>;

/// Runs `body` once for each task (a CUDA block), on each of `threads` threads. A persistent kernel
/// may run it fewer times, and shares out the tasks itself.
struct Kernel {
  /// In the order that the runtime passes them: the buffers, and then the dimensions.
  std::vector<Parameter> parameters;
  /// The global arrays come first, in the order of their parameters.
  std::vector<Array> arrays;
  /// The runtime passes these after the parameters.
  std::vector<TensorMap> tensorMaps;
  Expr tasks = 0;
  int threads = 1;
  /// See KernelCall.
  int persistentBlocks = 0;
  int clusterBlocks = 1;
  Expr taskIndex;
  Expr threadIndex;
  Block body;
};

/// The symbols of its DimensionParameters.
std::vector<Expr> dimensionsOf(const Kernel& kernel);

/// Makes its DimensionParameters those of these symbols that it mentions.
void takeDimensions(Kernel& kernel, const std::vector<Expr>& symbols);

/// The highest id of its values, or 0.
int lastValueId(const Kernel& kernel);

/// Visits each statement before those in its body.
void forEachStatement(const Block& block, const std::function<void(const Statement&)>& visit);

/// The statement may be const or not. An address that it writes comes first.
void forEachAddress(auto& statement, const auto& visit) {
  std::visit(
      [&](auto& instruction) {
        if constexpr (requires { instruction.to; }) {
          visit(instruction.to);
          visit(instruction.from);
        } else if constexpr (requires { instruction.address; }) {
          visit(instruction.address);
        } else if constexpr (requires { instruction.addresses; }) {
          for (auto& address : instruction.addresses) visit(address);
        }
      },
      statement.instruction);
}

std::vector<Address> addressesOf(const Statement& statement);
/// Every integer expression that the statement itself evaluates.
std::vector<Expr> expressionsOf(const Statement& statement);

/// The symbols that the statements evaluate.
std::set<Expr, Expr::Order> symbolsUsedIn(const Block& block);

/// Whether 32-bit arithmetic can compute the expression and all its parts.
bool fitsInt32(Expr expr);

/// Drops the values, symbols, local arrays, loops and branches that nothing outside the kernel
/// depends on.
void eliminateDeadCode(Kernel& kernel);

/// The same text for kernels that do the same, whatever their tensors are called.
std::string toString(const Kernel& kernel);

/// Throws std::logic_error unless values and symbols are defined before use and types agree.
void verify(const Kernel& kernel);

}  // namespace salicon::kernel
