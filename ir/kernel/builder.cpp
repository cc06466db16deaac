#include "ir/kernel/builder.h"

#include <utility>

#include "ir/support/error.h"

namespace salicon::kernel {

Builder::Builder(std::vector<Expr> dimensions) : dimensions_(std::move(dimensions)) {}

void Builder::launch(Expr tasks, int threads) {
  kernel_.tasks = tasks;
  kernel_.threads = threads;
  kernel_.taskIndex = newSymbol("task", tasks);
  kernel_.threadIndex = thread_ = newSymbol("thread", threads);
}

void Builder::launchPersistent(Expr tasks, int threads, int blocks, int clusterBlocks) {
  launch(min(tasks, blocks), threads);
  kernel_.tasks = tasks;
  kernel_.persistentBlocks = blocks;
  kernel_.clusterBlocks = clusterBlocks;
}

void Builder::among(const Barrier& barrier, Expr thread, const std::function<void()>& body) {
  const Expr outerThread = std::exchange(thread_, bind("member", thread, barrier.threads));
  const Barrier outerBarrier = std::exchange(barrier_, barrier);
  body();
  thread_ = outerThread;
  barrier_ = outerBarrier;
}

std::string Builder::uniqueName(const std::string& name) {
  const int earlier = nameUses_[name]++;
  return earlier == 0 ? name : name + "_" + std::to_string(earlier);
}

// The prefix keeps a kernel's symbols apart from the model's dimensions.
Expr Builder::newSymbol(const std::string& name, Expr extent) {
  const int64_t last = extent.bounds().max - 1;
  return last <= 0 ? Expr(0) : Expr::symbol("%" + uniqueName(name), {0, last});
}

ArrayId Builder::addBuffer(const std::string& role, DType dtype, const std::string& tensor) {
  expect(kernel_.arrays.size() == kernel_.parameters.size(), "a buffer follows a local array");
  const ArrayId id = declare(role, Space::Global, dtype, 0);
  kernel_.parameters.emplace_back(BufferParameter{id, role, tensor});
  return id;
}

ArrayId Builder::declare(const std::string& name, Space space, DType dtype, int64_t size,
                         int64_t alignment) {
  kernel_.arrays.push_back({uniqueName(name), space, dtype, size, alignment});
  return static_cast<ArrayId>(kernel_.arrays.size()) - 1;
}

int Builder::addTensorMap(TensorMap map) {
  kernel_.tensorMaps.push_back(std::move(map));
  return static_cast<int>(kernel_.tensorMaps.size()) - 1;
}

void Builder::append(Instruction instruction, std::vector<SsaValue> operands, Block body) {
  kernel_.body.push_back({std::move(instruction), std::move(operands), {}, std::move(body)});
}

Vector Builder::define(Instruction instruction, std::vector<SsaValue> operands, DType dtype,
                       int lanes) {
  append(std::move(instruction), std::move(operands));
  kernel_.body.back().result = {values_++, dtype, lanes};
  return {kernel_.body.back().result, this, std::nullopt};
}

Vector Builder::literal(const Scalar& value, int lanes) {
  return define(Literal{value}, {}, value.dtype, lanes);
}

Vector Builder::index(Expr expr, int lanes) { return define(Index{expr}, {}, DType::I64, lanes); }

Vector Builder::condition(Expr expr, int lanes) {
  return define(Index{expr}, {}, DType::Bool, lanes);
}

Vector Builder::load(const Address& address, int lanes) {
  return define(Load{address}, {}, array(address.array).dtype, lanes);
}

void Builder::store(const Address& address, const Vector& value) {
  if (address.mask != 0) append(Store{address}, {value});
}

Ref Builder::variable(const std::string& name, const Vector& initial) {
  const Ref ref =
      vectorAt(declare(name, Space::Register, initial.dtype, initial.lanes), 0, initial.lanes);
  ref = initial;
  return ref;
}

Vector Builder::arrive(const Address& counter, Expr blocks) {
  return define(Arrive{counter, blocks, barrier_}, {}, DType::Bool, 1);
}

Vector Builder::atomicAdd(const Address& address, const Operand& term) {
  return define(AtomicAdd{address}, {term.materialize(*this, DType::I32, 1)}, DType::I32, 1);
}

Vector Builder::loadMatrices(const Address& address, bool transposed) {
  return define(LoadMatrices{address, transposed}, {}, DType::U32, 4);
}

Expr Builder::bind(const std::string& name, const Vector& value, Expr extent) {
  const Expr symbol = newSymbol(name, extent);
  if (!symbol.isConstant()) append(Bind{symbol, 0}, {value});
  return symbol;
}

Expr Builder::bind(const std::string& name, Expr expr, Expr extent) {
  if (expr.isConstant()) return expr;
  const Expr symbol = newSymbol(name, extent);
  if (!symbol.isConstant()) append(Bind{symbol, expr}, {});
  return symbol;
}

Expr Builder::holds(const std::string& name, const Vector& condition) {
  return less(0, bind(name, cast(condition, DType::I64), 2));
}

Block Builder::collect(const std::function<void()>& body) {
  Block outer = std::exchange(kernel_.body, {});
  body();
  return std::exchange(kernel_.body, std::move(outer));
}

void Builder::loop(const std::string& name, Expr extent, const LoopBody& body, LoopKind kind) {
  if (extent.bounds().max <= 1) return when(less(0, extent), [&] { body(0); });
  const Expr index = newSymbol(name, extent);
  append(Loop{kind, index, extent}, {}, collect([&] { body(index); }));
}

void Builder::loopWhile(const std::string& name, Expr extent,
                        const std::function<Vector(Expr)>& body) {
  const auto iteration = [&](Expr index) {
    const Vector goesOn = body(index);
    if (!index.isConstant()) emit(Break{negate(holds("goes_on", goesOn))});
  };
  loop(name, extent, iteration, LoopKind::Rolled);
}

void Builder::loopNest(const std::string& name, const Shape& shape, int64_t unrolled,
                       const std::function<void(const Coordinates&)>& body) {
  Coordinates position(shape.size());
  const std::function<void(size_t)> nest = [&](size_t axis) {
    if (axis == shape.size()) return body(position);
    const Expr tripCount = elementCount(std::span(shape).subspan(axis));
    const bool isShort =
        tripCount.isConstant() && shape[axis].isConstant() && tripCount.value() <= unrolled;
    loop(
        name, shape[axis],
        [&](Expr index) {
          position[axis] = index;
          nest(axis + 1);
        },
        isShort ? LoopKind::Unrolled : LoopKind::Serial);
  };
  nest(0);
}

void Builder::when(Expr condition, const std::function<void()>& body) {
  if (condition == always()) {
    body();
  } else if (condition != 0) {
    append(If{condition}, {}, collect(body));
  }
}

Kernel Builder::dryRun(const std::function<void()>& body) {
  Builder before = *this;
  body();
  return std::exchange(*this, std::move(before)).kernel_;
}

Kernel Builder::finish() && {
  eliminateDeadCode(kernel_);
  forEachStatement(kernel_.body, [&](const Statement& statement) {
    if (!statement.as<Store>() && !statement.as<Arrive>() && !statement.as<AtomicAdd>()) return;
    const ArrayId id = addressesOf(statement).front().array;
    if (array(id).space != Space::Global) return;
    std::get<BufferParameter>(kernel_.parameters.at(id)).isWritten = true;
  });
  takeDimensions(kernel_, dimensions_);
  verify(kernel_);
  return std::move(kernel_);
}

}  // namespace salicon::kernel
