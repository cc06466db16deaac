#pragma once

#include <functional>
#include <map>
#include <string>

#include "ir/kernel/kernel.h"

namespace salicon::kernel {

/// Appends statements to a kernel. Names are made unique. A loop of one iteration and a branch that
/// is always taken leave only their bodies, and those never entered leave nothing.
class Builder {
 public:
  /// The kernel may mention these symbols, and will take those that it does.
  explicit Builder(std::vector<Expr> dimensions);

  /// Sets the launch's size. Call it before `task` or `thread`.
  void launch(Expr tasks, int threads = 1);
  Expr task() const { return kernel_.taskIndex; }
  Expr thread() const { return kernel_.threadIndex; }

  ArrayId declare(const std::string& name, Space space, DType dtype, int64_t size = 0);
  const Array& array(ArrayId id) const { return kernel_.arrays[id]; }

  Vector literal(const Scalar& value, int lanes);
  Vector index(Expr expr, int lanes);
  Vector condition(Expr expr, int lanes);
  Vector compute(Opcode opcode, std::vector<Vector> operands);
  Vector cast(Vector value, DType dtype);
  Vector bitcast(Vector value, DType dtype);
  Vector load(const Address& address, int lanes);
  void store(const Address& address, Vector value);
  /// The address of `lanes` neighbouring elements.
  static Address run(ArrayId array, Expr first, int lanes) { return {array, first + lane(lanes)}; }

  Vector join(std::vector<Vector> pieces);
  Vector extract(Vector value, int first, int lanes);
  /// Combines a power of two of lanes into one, as a tree.
  Vector combineLanes(Opcode combiner, Vector value);

  Vector shuffle(Vector value, int distance);
  Vector reinterpret(Vector value, DType dtype);
  Vector powerOfTwo(Vector exponent);
  Vector arrive(const Address& counter, int blocks);
  Vector loadMatrices(const Address& address, bool transposed = false);
  Vector matrixMultiply(DType factor, Vector lhs, Vector rhs, Vector sum);
  Vector dotProduct(Vector lhs, Vector rhs, Vector sum);
  /// For statements that have no operands and no result.
  void emit(Instruction instruction) { append(instruction, {}); }

  /// A symbol for a scalar or an expression. Where it is used, it must lie in `0..extent-1`.
  Expr bind(const std::string& name, Vector value, Expr extent);
  Expr bind(const std::string& name, Expr expr, Expr extent);

  using LoopBody = std::function<void(Expr index)>;
  void loop(const std::string& name, Expr extent, const LoopBody& body,
            LoopKind kind = LoopKind::Serial);
  void unroll(const std::string& name, int64_t extent, const LoopBody& body) {
    loop(name, extent, body, LoopKind::Unrolled);
  }
  /// One loop an axis. The innermost ones are unrolled while they make at most `unrolled`
  /// iterations.
  void loopNest(const std::string& name, const Shape& shape, int64_t unrolled,
                const std::function<void(const Coordinates&)>& body);
  void when(Expr condition, const std::function<void()>& body);

  /// The kernel as `body` would leave it. This one stays as it was.
  Kernel dryRun(const std::function<void()>& body);

  /// Drops unused values and verifies the kernel.
  Kernel finish() &&;

 private:
  Vector define(Instruction instruction, std::vector<Vector> operands, DType dtype, int lanes);
  void append(Instruction instruction, std::vector<Vector> operands, Block body = {});
  Block collect(const std::function<void()>& body);
  std::string uniqueName(const std::string& name);
  Expr newSymbol(const std::string& name, Expr extent);

  /// Its body is the block being built.
  Kernel kernel_;
  int values_ = 0;
  std::map<std::string, int> nameUses_;
  /// The narrow float that an F32 value was cast from.
  std::map<int, Vector> widenedFrom_;
};

}  // namespace salicon::kernel
