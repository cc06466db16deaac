#pragma once

#include <functional>
#include <map>
#include <string>

#include "ir/kernel/vector.h"

namespace salicon::kernel {

/// Appends statements to a kernel: its arrays, memory accesses and control flow. Arithmetic is in
/// vector.h. Names are made unique. A loop of one iteration and a branch that is always taken leave
/// only their bodies, and those never entered leave nothing.
class Builder {
 public:
  /// The kernel may mention these symbols, and will take those that it does.
  explicit Builder(std::vector<Expr> dimensions);

  /// Sets the launch's size. Call it before `task` or `thread`.
  void launch(Expr tasks, int threads = 1);
  /// The same for a kernel that runs on at most `blocks` blocks, among which `task` is an index.
  void launchPersistent(Expr tasks, int threads, int blocks, int clusterBlocks);
  Expr task() const { return kernel_.taskIndex; }
  Expr thread() const { return thread_; }
  /// Builds `body` for some whole warps of the block, as if they were all of it: there `thread()`
  /// is `thread`, and `barrier` and `arrive` wait at `barrier`.
  void among(const Barrier& barrier, Expr thread, const std::function<void()>& body);

  /// Adds a BufferParameter. All come before the first `declare`.
  ArrayId addBuffer(const std::string& role, DType dtype, const std::string& tensor = "");
  /// An array in shared memory or in registers.
  ArrayId declare(const std::string& name, Space space, DType dtype, int64_t size,
                  int64_t alignment = Array().alignment);
  int addTensorMap(TensorMap map);
  const Array& array(ArrayId id) const { return kernel_.arrays[id]; }

  Vector literal(const Scalar& value, int lanes);
  Vector index(Expr expr, int lanes);
  Vector condition(Expr expr, int lanes);

  Vector load(const Address& address, int lanes);
  void store(const Address& address, const Vector& value);
  /// The address of `lanes` neighbouring elements.
  static Address run(ArrayId array, Expr first, int lanes) { return {array, first + lane(lanes)}; }
  Ref at(const Address& address, int lanes) { return {*this, address, lanes}; }
  /// The `index`th vector of an array of whole vectors.
  Ref vectorAt(ArrayId array, Expr index, int lanes) {
    return at(run(array, index * lanes, lanes), lanes);
  }
  /// A vector in registers that loops and branches may assign to.
  Ref variable(const std::string& name, const Vector& initial);

  Vector arrive(const Address& counter, Expr blocks);
  Vector atomicAdd(const Address& address, const Operand& term);
  Vector loadMatrices(const Address& address, bool transposed = false);
  void barrier() { emit(barrier_); }

  /// For statements that have a result.
  Vector define(Instruction instruction, std::vector<SsaValue> operands, DType dtype, int lanes);
  /// For statements that have no result.
  void emit(Instruction instruction, std::vector<SsaValue> operands = {}) {
    append(std::move(instruction), std::move(operands));
  }

  /// A symbol for an integer scalar or an expression. Where it is used, it must lie in
  /// `0..extent-1`.
  Expr bind(const std::string& name, const Vector& value, Expr extent);
  Expr bind(const std::string& name, Expr expr, Expr extent);
  /// A Bool scalar as a condition, for a branch or a mask.
  Expr holds(const std::string& name, const Vector& condition);

  using LoopBody = std::function<void(Expr index)>;
  void loop(const std::string& name, Expr extent, const LoopBody& body,
            LoopKind kind = LoopKind::Serial);
  void unroll(const std::string& name, int64_t extent, const LoopBody& body) {
    loop(name, extent, body, LoopKind::Unrolled);
  }
  /// A loop that ends early, after the first iteration whose body returns a Bool that is false.
  void loopWhile(const std::string& name, Expr extent,
                 const std::function<Vector(Expr index)>& body);
  /// One loop an axis. The innermost ones are unrolled while they make at most `unrolled`
  /// iterations.
  void loopNest(const std::string& name, const Shape& shape, int64_t unrolled,
                const std::function<void(const Coordinates&)>& body);
  void when(Expr condition, const std::function<void()>& body);

  /// The kernel as `body` would leave it. This one stays as it was.
  Kernel dryRun(const std::function<void()>& body);

  /// Eliminates dead code, completes the parameters and verifies the kernel.
  Kernel finish() &&;

 private:
  void append(Instruction instruction, std::vector<SsaValue> operands, Block body = {});
  Block collect(const std::function<void()>& body);
  std::string uniqueName(const std::string& name);
  Expr newSymbol(const std::string& name, Expr extent);

  /// Its body is the block being built.
  Kernel kernel_;
  std::vector<Expr> dimensions_;
  Expr thread_;
  Barrier barrier_;
  int values_ = 0;
  std::map<std::string, int> nameUses_;
};

}  // namespace salicon::kernel
