// Builds LLVM IR from the kernel IR, statement for statement.
#include "backend/cpu/llvm/translate.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/Module.h>

#include <set>

#include "backend/cpu/llvm/index_scope.h"
#include "backend/cpu/llvm/shuffled_access.h"
#include "ir/support/error.h"

namespace salicon::cpu {
namespace {

using namespace kernel;
using kernel::If;
using kernel::Loop;

/// Masked loads are pointed at this many zeros. They are never written, so they take no memory.
constexpr int64_t kZerosBytes = 1 << 20;
constexpr int64_t kWidestVectorBytes = 2048;
constexpr int64_t kSharedChoiceElements = 1 << 14;
constexpr llvm::StringRef kZerosName = "salicon_zeros";
/// Only an array on the stack can stay in registers, and only a small one does. The others are in
/// the thread's scratch, since the caller's stack may be small.
constexpr int64_t kLargestStackArrayBytes = 4 << 10;
constexpr int64_t kMostStackBytes = 16 << 10;
constexpr int64_t kArrayAlignment = 64;
constexpr unsigned kScratchArgument = 4;

class Translator {
 public:
  Translator(const NamedKernel& named, const CpuTarget& target, llvm::Module& module)
      : kernel_(named.kernel),
        target_(target),
        module_(module),
        ir_(module.getContext()),
        indices_(ir_) {
    llvm::Type* pointer = ir_.getPtrTy();
    llvm::Type* index = ir_.getInt64Ty();
    function_ = llvm::Function::Create(
        llvm::FunctionType::get(ir_.getVoidTy(), {pointer, pointer, index, index, pointer}, false),
        llvm::GlobalValue::ExternalLinkage, named.symbol, module);
    function_->setVisibility(llvm::GlobalValue::HiddenVisibility);
    function_->setDoesNotThrow();
    // A frame of several pages must not step over the guard page of a stack that is too small.
    function_->addFnAttr("probe-stack", "inline-asm");
    llvm::Argument* scratch = function_->getArg(kScratchArgument);
    scratch->addAttr(llvm::Attribute::NoAlias);
    scratch->addAttr(
        llvm::Attribute::getWithAlignment(module.getContext(), llvm::Align(kArrayAlignment)));
  }

  int64_t run() {
    ir_.SetInsertPoint(newBlock("entry"));
    const auto loadArgument = [&](llvm::Type* type, int table, size_t position) {
      return ir_.CreateLoad(type, ir_.CreateConstGEP1_64(type, function_->getArg(table), position));
    };
    // The smallest first, since those are the accumulators.
    Axes order = allAxes(static_cast<int>(kernel_.arrays.size()));
    std::ranges::stable_sort(order, {}, [&](int id) { return kernel_.arrays[id].size; });
    arrays_.resize(order.size());
    for (const int id : order) {
      const Array& array = kernel_.arrays[id];
      arrays_[id] =
          array.space == Space::Global ? loadArgument(ir_.getPtrTy(), 0, id) : allocate(array);
      arrays_[id]->setName(array.name);
    }
    for (size_t i = 0; Expr dimension : dimensionsOf(kernel_)) {
      indices_.bind(dimension, loadArgument(ir_.getInt64Ty(), 1, i++));
    }
    loop(kernel_.taskIndex, function_->getArg(2), function_->getArg(3), kernel_.body);
    ir_.CreateRetVoid();
    return scratchBytes_;
  }

 private:
  llvm::Value* allocate(const Array& array) {
    const auto bytes =
        static_cast<int64_t>(llvm::alignTo(array.size * bytesOf(array.dtype), kArrayAlignment));
    if (bytes > kLargestStackArrayBytes || stackBytes_ + bytes > kMostStackBytes) {
      scratchBytes_ += bytes;
      return ir_.CreateConstGEP1_64(ir_.getInt8Ty(), function_->getArg(kScratchArgument),
                                    scratchBytes_ - bytes);
    }
    stackBytes_ += bytes;
    llvm::AllocaInst* slot =
        ir_.CreateAlloca(llvm::ArrayType::get(memoryType(array.dtype, 1), array.size));
    slot->setAlignment(llvm::Align(kArrayAlignment));
    return slot;
  }

  // Control flow.

  llvm::BasicBlock* newBlock(const llvm::Twine& name) {
    return llvm::BasicBlock::Create(module_.getContext(), name, function_);
  }

  void when(llvm::Value* condition, const std::function<void()>& body) {
    if (const auto* known = llvm::dyn_cast<llvm::ConstantInt>(condition)) {
      if (known->isOne()) body();
      return;
    }
    llvm::BasicBlock* taken = newBlock("then");
    llvm::BasicBlock* after = newBlock("after");
    ir_.CreateCondBr(condition, taken, after);
    ir_.SetInsertPoint(taken);
    const IndexScope outer = indices_;
    body();
    indices_ = outer;
    ir_.CreateBr(after);
    ir_.SetInsertPoint(after);
  }

  void translateBlock(const Block& block, Expr index = 0, llvm::Value* value = nullptr) {
    const IndexScope outer = indices_;
    if (!index.isConstant()) indices_.bind(index, value);
    for (const Statement& statement : block) {
      std::visit([&](const auto& instruction) { translate(instruction, statement); },
                 statement.instruction);
    }
    indices_ = outer;
  }

  void loop(Expr index, llvm::Value* first, llvm::Value* end, const Block& body) {
    when(ir_.CreateICmpSLT(first, end), [&] {
      llvm::BasicBlock* before = ir_.GetInsertBlock();
      llvm::BasicBlock* top = newBlock("loop");
      ir_.CreateBr(top);
      ir_.SetInsertPoint(top);
      llvm::PHINode* counter = ir_.CreatePHI(ir_.getInt64Ty(), 2, index.name());
      counter->addIncoming(first, before);
      llvm::BasicBlock* done = llvm::BasicBlock::Create(module_.getContext(), "done");
      loopExits_.push_back(done);
      translateBlock(body, index, counter);
      loopExits_.pop_back();
      llvm::Value* next = ir_.CreateNSWAdd(counter, ir_.getInt64(1));
      counter->addIncoming(next, ir_.GetInsertBlock());
      done->insertInto(function_);
      ir_.CreateCondBr(ir_.CreateICmpNE(next, end), top, done);
      ir_.SetInsertPoint(done);
    });
  }

  void translate(const Loop& of, const Statement& s) {
    loopIndices_.insert(of.index);
    if (of.kind != LoopKind::Unrolled)
      return loop(of.index, ir_.getInt64(0), indices_.scalar(of.extent), s.body);
    for (int64_t i = 0; i < of.extent.value(); ++i)
      translateBlock(s.body, of.index, ir_.getInt64(i));
  }

  void translate(const If& branch, const Statement& s) {
    when(indices_.condition(branch.condition), [&] { translateBlock(s.body); });
  }

  void translate(const Break& exit, const Statement&) {
    llvm::BasicBlock* rest = newBlock("rest");
    ir_.CreateCondBr(indices_.condition(exit.condition), loopExits_.back(), rest);
    ir_.SetInsertPoint(rest);
  }

  void translate(const Bind& bind, const Statement& s) {
    if (s.operands.empty()) return indices_.bind(bind.symbol, indices_.scalar(bind.expr));
    const SsaValue& value = s.operands[0];
    indices_.bind(bind.symbol,
                  ir_.CreateIntCast(valueOf(value), ir_.getInt64Ty(), isSigned(value.dtype)));
  }

  // Values.

  llvm::Value* valueOf(const SsaValue& vector) const { return values_.at(vector.id); }

  void translate(const Literal& literal, const Statement& s) {
    values_[s.result.id] = constantOf(ir_, literal.value, s.lanes());
  }

  void translate(const Index& index, const Statement& s) {
    values_[s.result.id] = s.result.dtype == DType::Bool
                               ? indices_.condition(index.expr, s.lanes())
                               : ir_.CreateSExt(indices_.vector(index.expr, s.lanes()),
                                                valueType(ir_, DType::I64, s.lanes()));
  }

  void translate(const Compute& of, const Statement& s) {
    llvm::SmallVector<llvm::Value*, 3> operands;
    for (const SsaValue& operand : s.operands) operands.push_back(valueOf(operand));
    values_[s.result.id] =
        compute(ir_, of.opcode, s.operands.back().dtype, s.result.dtype, operands);
  }

  void translate(const Ballot&, const Statement& s) {
    llvm::Value* bits =
        ir_.CreateBitCast(valueOf(s.operands[0]), ir_.getIntNTy(s.operands[0].lanes));
    values_[s.result.id] = ir_.CreateZExt(bits, ir_.getInt32Ty());
  }

  void translate(const CountBits&, const Statement& s) {
    values_[s.result.id] = ir_.CreateUnaryIntrinsic(llvm::Intrinsic::ctpop, valueOf(s.operands[0]));
  }

  void translate(const ShiftRight&, const Statement& s) {
    values_[s.result.id] = ir_.CreateLShr(valueOf(s.operands[0]), valueOf(s.operands[1]));
  }

  void translate(const DotProduct&, const Statement& s) {
    values_[s.result.id] = dotProduct(ir_, target_, s.operands[0].dtype, valueOf(s.operands[0]),
                                      valueOf(s.operands[1]), valueOf(s.operands[2]));
  }

  void translate(const Reinterpret&, const Statement& s) {
    values_[s.result.id] =
        ir_.CreateBitCast(valueOf(s.operands[0]), valueType(ir_, s.result.dtype, s.lanes()));
  }

  void translate(const Join&, const Statement& s) {
    llvm::SmallVector<llvm::Value*> pieces;
    for (const SsaValue& piece : s.operands) pieces.push_back(valueOf(piece));
    values_[s.result.id] = joinLanes(ir_, pieces);
  }

  void translate(const Extract& extract, const Statement& s) {
    llvm::Value* whole = valueOf(s.operands[0]);
    values_[s.result.id] =
        s.lanes() == 1 ? ir_.CreateExtractElement(whole, extract.first)
                       : ir_.CreateShuffleVector(
                             whole, llvm::createSequentialMask(extract.first, s.lanes(), 0));
  }

  // Memory.

  llvm::Type* memoryType(DType dtype, int lanes) {
    return valueType(ir_, dtype == DType::Bool ? DType::U8 : dtype, lanes);
  }
  DType dtypeAt(const Address& address) const { return kernel_.arrays[address.array].dtype; }
  llvm::Align alignmentAt(const Address& address) const {
    return llvm::Align(bytesOf(dtypeAt(address)));
  }

  llvm::Value* advance(const Address& address, llvm::Value* base, llvm::Value* elements) {
    return ir_.CreateGEP(memoryType(dtypeAt(address), 1), base, elements);
  }
  /// The constant comes last, to be an instruction's displacement. Otherwise neighbouring accesses
  /// would each have a pointer, and a matmul's tile would run out of registers.
  llvm::Value* pointerTo(const Address& address, Expr offset) {
    const int64_t constant = offset.kind() == ExprKind::Sum ? offset.offset() : 0;
    llvm::Value* base =
        advance(address, arrays_[address.array], indices_.scalar(offset - constant));
    return advance(address, base, ir_.getInt64(constant));
  }
  llvm::Value* pointersTo(const Address& address, int lanes) {
    return advance(address, arrays_[address.array], indices_.vector(address.offset, lanes));
  }

  llvm::Value* zeros() {
    auto* type = llvm::ArrayType::get(ir_.getInt8Ty(), kZerosBytes);
    return module_.getOrInsertGlobal(kZerosName, type, [&] {
      // Weak, since each plan of a library defines it.
      auto* global =
          new llvm::GlobalVariable(module_, type, false, llvm::GlobalValue::WeakAnyLinkage,
                                   llvm::Constant::getNullValue(type), kZerosName);
      global->setVisibility(llvm::GlobalValue::HiddenVisibility);
      global->setAlignment(llvm::Align(64));
      return global;
    });
  }

  /// A pointer to `offset`, or into the zeros if the mask, which all lanes share, is false.
  ///
  /// The terms of loops inside the mask are added after the choice, which then leaves those loops.
  /// So the padding of a convolution costs nothing in its loop over channels. The low digits of
  /// the constant term are added after it too, so that neighbours under one mask share it.
  llvm::Value* pointerOrZeros(const Address& address, Expr offset) {
    if (address.mask == always()) return pointerTo(address, offset);
    const int64_t capacity = (kZerosBytes - kWidestVectorBytes) / bytesOf(dtypeAt(address));
    Expr inner = mod(offset.kind() == ExprKind::Sum ? offset.offset() : 0, kSharedChoiceElements);
    for (Expr symbol : offset.symbols()) {
      const Expr term = symbol * strideOf(offset, symbol).value_or(0);
      if (indices_.depthOf(symbol) > indices_.depthOf(address.mask) && term.bounds().min >= 0 &&
          (inner + term).bounds().max <= capacity && loopIndices_.contains(symbol)) {
        inner = inner + term;
      }
    }
    llvm::Value* data = pointerTo(address, offset - inner);
    llvm::Value* base = ir_.CreateSelect(indices_.condition(address.mask), data, zeros());
    return advance(address, base, indices_.scalar(inner));
  }

  /// A masked run that is wider than a register is not left for LLVM to split. Where one half's
  /// mask is always false, LLVM 19 makes an unmasked load of that half for AVX2.
  bool needsHalves(const Address& address, int lanes) const {
    return lanes * bytesOf(dtypeAt(address)) > target_.vectorBytes &&
           address.mask.dependsOn(lane(lanes)) && strideOf(address.offset, lane(lanes)) == 1;
  }

  static Address halfOf(const Address& address, int lanes, int firstLane) {
    const auto narrowed = [&](Expr expr) {
      return substitute(expr, lane(lanes), lane(lanes / 2) + firstLane);
    };
    return {address.array, narrowed(address.offset), narrowed(address.mask)};
  }

  /// Nothing unless the lanes' elements lie close together. The caller sets `pointerTo`, and sees
  /// to the part of the mask that the lanes share.
  std::optional<ShuffledAccess> shuffled(const Address& address, int lanes) {
    const int bytes = bytesOf(dtypeAt(address));
    auto pattern = LanePattern::of(address.offset, lanes, target_.vectorBytes / bytes);
    if (!pattern) return std::nullopt;
    ShuffledAccess access{ir_, std::move(*pattern), alignmentAt(address)};
    const Expr varying = partOfMask(address.mask, lanes, true);
    if (varying == always()) return access;
    if (!access.isOneToOne() || !masksAnyElements()) return std::nullopt;
    access.mask = indices_.condition(varying, lanes);
    return access;
  }

  /// The conditions that differ from lane to lane, or the others.
  static Expr partOfMask(Expr mask, int lanes, bool varies) {
    Expr part = always();
    for (Expr each : mask.kind() == ExprKind::All ? mask.operands() : std::vector{mask}) {
      if (each.dependsOn(lane(lanes)) == varies) part = both(part, each);
    }
    return part;
  }

  /// Only with AVX-512 does a masked access cost no more than a plain one.
  bool masksAnyElements() const { return target_.vectorBytes == 64; }

  llvm::Value* load(const Address& address, int lanes) {
    if (needsHalves(address, lanes)) {
      return llvm::concatenateVectors(ir_, {load(halfOf(address, lanes, 0), lanes / 2),
                                            load(halfOf(address, lanes, lanes / 2), lanes / 2)});
    }
    const std::optional<int64_t> stride = strideOf(address.offset, lane(lanes));
    const bool sharesMask = !address.mask.dependsOn(lane(lanes));
    const Expr first = substitute(address.offset, lane(lanes), 0);
    const llvm::Align alignment = alignmentAt(address);
    llvm::Type* type = memoryType(dtypeAt(address), lanes);
    llvm::Constant* zero = llvm::Constant::getNullValue(type);

    if (sharesMask && stride == 0) {
      llvm::Value* element =
          ir_.CreateAlignedLoad(type->getScalarType(), pointerOrZeros(address, first), alignment);
      return lanes == 1 ? element : ir_.CreateVectorSplat(lanes, element);
    }
    if (sharesMask && stride == 1) {
      return ir_.CreateAlignedLoad(type, pointerOrZeros(address, first), alignment);
    }
    if (auto access = stride == 1 ? std::nullopt : shuffled(address, lanes)) {
      const Address shared{address.array, 0, partOfMask(address.mask, lanes, false)};
      access->pointerTo = [&](int64_t distance) {
        return pointerOrZeros(shared, first + distance);
      };
      return access->load(type->getScalarType());
    }
    llvm::Value* mask = indices_.condition(address.mask, lanes);
    if (stride == 1) {
      return ir_.CreateMaskedLoad(type, pointerTo(address, first), alignment, mask, zero);
    }
    return ir_.CreateMaskedGather(type, pointersTo(address, lanes), alignment, mask, zero);
  }

  void store(const Address& address, int lanes, llvm::Value* value) {
    if (needsHalves(address, lanes)) {
      for (const int start : {0, lanes / 2}) {
        store(halfOf(address, lanes, start), lanes / 2,
              ir_.CreateShuffleVector(value, llvm::createSequentialMask(start, lanes / 2, 0)));
      }
      return;
    }
    const llvm::Align alignment = alignmentAt(address);
    const Expr first = substitute(address.offset, lane(lanes), 0);
    if (lanes == 1 || isAlignedRun(address, lanes, 1)) {
      when(indices_.condition(address.mask),
           [&] { ir_.CreateAlignedStore(value, pointerTo(address, first), alignment); });
    } else if (llvm::Value* mask = indices_.condition(address.mask, lanes);
               strideOf(address.offset, lane(lanes)) == 1) {
      ir_.CreateMaskedStore(value, pointerTo(address, first), alignment, mask);
    } else if (auto access = shuffled(address, lanes);
               access && access->isOneToOne() && (access->isDense() || masksAnyElements())) {
      access->pointerTo = [&](int64_t distance) { return pointerTo(address, first + distance); };
      when(indices_.condition(partOfMask(address.mask, lanes, false)),
           [&] { access->store(value); });
    } else {
      ir_.CreateMaskedScatter(value, pointersTo(address, lanes), alignment, mask);
    }
  }

  void translate(const Load& op, const Statement& s) {
    llvm::Value* value = load(op.address, s.lanes());
    values_[s.result.id] = s.result.dtype == DType::Bool ? ir_.CreateIsNotNull(value) : value;
  }

  void translate(const Store& op, const Statement& s) {
    llvm::Value* value = valueOf(s.operands[0]);
    if (dtypeAt(op.address) == DType::Bool)
      value = ir_.CreateZExt(value, memoryType(DType::Bool, s.lanes()));
    store(op.address, s.lanes(), value);
  }

  void translate(const Prefetch& prefetch, const Statement&) {
    llvm::Value* read = ir_.getInt32(0);
    llvm::Value* secondLevel = ir_.getInt32(2);
    llvm::Value* data = ir_.getInt32(1);
    ir_.CreateIntrinsic(
        llvm::Intrinsic::prefetch, {ir_.getPtrTy()},
        {pointerTo(prefetch.address, prefetch.address.offset), read, secondLevel, data});
  }

  static void translate(const auto&, const Statement&) {
    internalError("a CPU kernel holds an operation of the GPU");
  }

  const Kernel& kernel_;
  const CpuTarget& target_;
  llvm::Module& module_;
  IRBuilder ir_;
  IndexScope indices_;
  llvm::Function* function_;
  std::vector<llvm::Value*> arrays_;
  int64_t stackBytes_ = 0;
  int64_t scratchBytes_ = 0;
  std::map<int, llvm::Value*> values_;
  std::vector<llvm::BasicBlock*> loopExits_;
  /// These are within their bounds even where a mask is false, which an index from data is not.
  std::set<Expr, Expr::Order> loopIndices_;
};

}  // namespace

int64_t translate(const NamedKernel& kernel, const CpuTarget& target, llvm::Module& module) {
  return Translator(kernel, target, module).run();
}

}  // namespace salicon::cpu
