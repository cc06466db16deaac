// Walks a kernel's scopes and decodes its control flow. instructions/ decodes everything else.
#include "tools/gpusim/decode/decode.h"

#include <algorithm>

#include "tools/gpusim/builder/lanewise.h"
#include "tools/gpusim/builder/operation.h"
#include "tools/gpusim/decode/flow.h"
#include "tools/gpusim/decode/watch.h"
#include "tools/gpusim/error.h"
#include "tools/gpusim/instructions/fma.h"
#include "tools/gpusim/instructions/instructions.h"

namespace salicon::gpusim {
namespace {

/// ptxas removes most copies, casts among integers and reads of parameters.
bool isOperation(std::string_view name) {
  constexpr std::string_view kFree[] = {"mov.", "cvta.", "cvt.u", "cvt.s", "ld.param."};
  return std::ranges::none_of(kFree, [&](std::string_view free) { return name.starts_with(free); });
}

Decoder decoderFor(std::string_view name) {
  static const Opcodes kOpcodes = [] {
    Opcodes opcodes;
    for (const auto family :
         {asyncCopyOpcodes, atomicOpcodes, barrierOpcodes, bitOpcodes, collectiveOpcodes,
          compareOpcodes, convertOpcodes, floatOpcodes, integerOpcodes, matrixOpcodes,
          mbarrierOpcodes, memoryOpcodes, moveOpcodes, warpgroupOpcodes}) {
      opcodes.merge(family());
    }
    return opcodes;
  }();
  const auto entry = kOpcodes.find(name);
  if (entry == kOpcodes.end()) refuse("the simulator does not implement this opcode");
  return entry->second;
}

void trap(Warp& warp, const Instruction& instruction) {
  warp.fault(CUDA_ERROR_LAUNCH_FAILED, instruction, std::countr_zero(warp.active), "trap");
}

void failAssertion(Warp& warp, const Instruction& instruction) {
  warp.fault(CUDA_ERROR_ASSERT, instruction, std::countr_zero(warp.active), "failed assertion");
}

class KernelDecoder {
 public:
  KernelDecoder(Kernel& kernel, const Symbols& module)
      : kernel_(kernel), module_(module), builder_(kernel) {}

  void decode(const ptx::Function& function) {
    Symbols symbols{&module_};
    for (const ptx::Variable& parameter : function.parameters) {
      const uint32_t offset = roundUp(kernel_.parameterBytes, parameter.alignment);
      symbols.variables[parameter.name] = {&parameter, Space::Parameter, offset};
      kernel_.parameters.push_back({offset, static_cast<uint32_t>(parameter.bytes)});
      kernel_.parameterBytes = offset + parameter.bytes;
    }
    try {
      decodeBody(function, symbols);
    } catch (const Error& error) {
      fail(error.code, "cannot run '{}' (kernel '{}', PTX line {}): {}", current_->name,
           kernel_.name, current_->line, error.what());
    }
    builder_.finish();
  }

 private:
  struct Call {
    const ptx::Function* function;
    Label end;
  };

  void decodeBody(const ptx::Function& function, const Symbols& parameters) {
    calls_.push_back({&function, builder_.newLabel()});
    decodeScope(function.body, parameters);
    builder_.place(calls_.back().end);
    calls_.pop_back();
  }

  void declare(const ptx::Scope& scope, Symbols& symbols) {
    for (const auto& [name, type, count] : scope.registers) {
      const Register first{builder_.newRows(count.value_or(1) * Register::rowsFor(type)), type};
      if (count) {
        symbols.ranges[name] = {first, *count};
      } else {
        symbols.registers[name] = first;
      }
    }
    for (const ptx::Variable& variable : scope.variables) {
      if (variable.space == Space::Shared) {
        symbols.variables[variable.name] = {&variable, Space::Shared};
      } else if (variable.space == Space::Local || variable.space == Space::Parameter) {
        const uint32_t offset = roundUp(frameBytes_, variable.alignment);
        symbols.variables[variable.name] = {&variable, Space::Local, offset};
        frameBytes_ = offset + variable.bytes;
        kernel_.localBytes = std::max(kernel_.localBytes, frameBytes_);
      }
    }
    for (const ptx::Statement& statement : scope.statements) {
      if (statement.kind == ptx::Statement::Label) {
        symbols.labels[statement.name] = builder_.newLabel();
      } else if (statement.kind == ptx::Statement::BranchTargets) {
        symbols.branchTargets[statement.name] = &statement;
      }
    }
  }

  void decodeScope(const ptx::Scope& scope, const Symbols& outer) {
    const uint32_t outerFrameBytes = frameBytes_;
    Symbols symbols{&outer};
    declare(scope, symbols);
    for (const ptx::Statement& statement : scope.statements) {
      if (statement.kind == ptx::Statement::Instruction) decodeInstruction(statement, symbols);
      if (statement.kind == ptx::Statement::Label) builder_.place(symbols.labels[statement.name]);
      if (statement.kind == ptx::Statement::Nested) decodeScope(*statement.scope, symbols);
    }
    frameBytes_ = outerFrameBytes;
  }

  template <typename T>
  static const T& lookUp(const Symbols& symbols, Symbols::Table<T> Symbols::* table,
                         const ptx::Operand& operand) {
    const T* found = symbols.find(table, operand.name);
    if (!found) refuse(fmt::format("'{}' is not defined", operand.name));
    return *found;
  }

  void decodeInstruction(const ptx::Statement& statement, const Symbols& symbols) {
    current_ = &statement;
    builder_.startInstruction(statement.line, isOperation(statement.name));
    Operation operation(statement, symbols, builder_);
    // On a branch, .uni only promises that the lanes agree.
    if (operation.name() != "vote") operation.take("uni");
    if (!statement.guard) {
      decodeUnguarded(operation, symbols);
    } else {
      const Value guard = operation.read({.name = statement.guard->name}, kPredicate);
      const bool runsWhen = !statement.guard->negated;
      if (operation.name() == "bra") {
        builder_.branch(guard, runsWhen, lookUp(symbols, &Symbols::labels, operation.operand(0)));
      } else {
        const Label after = builder_.newLabel();
        builder_.branch(guard, !runsWhen, after);
        decodeUnguarded(operation, symbols);
        builder_.place(after);
      }
    }
    operation.checkAllTaken();
  }

  void decodeUnguarded(Operation& operation, const Symbols& symbols) {
    const std::string_view name = operation.name();
    if (name == "bra")
      return builder_.jump(lookUp(symbols, &Symbols::labels, operation.operand(0)));
    if (name == "brx") return decodeSwitch(operation, symbols);
    if (name == "call") return inlineCall(operation, symbols);
    if (name == "ret" && calls_.size() > 1) return builder_.jump(calls_.back().end);
    if (name == "ret" || name == "exit") return builder_.exit();
    if (name == "trap" || name == "brkpt") {
      builder_.emit(trap);
    } else {
      decoderFor(name)(operation);
    }
  }

  void decodeSwitch(Operation& operation, const Symbols& symbols) {
    operation.require("idx");
    const Value index = operation.read(0, kU32);
    const Lanewise equal = lanewise([](uint32_t a, uint32_t b) { return a == b; });
    uint32_t number = 0;
    for (const ptx::Operand& target :
         lookUp(symbols, &Symbols::branchTargets, operation.operand(1))->operands) {
      builder_.branch(builder_.compute(equal, {index, builder_.constant(number++)}), true,
                      lookUp(symbols, &Symbols::labels, target));
    }
    builder_.emit(trap);
  }

  /// `call (results), function, (arguments)`. The callee's parameters become names for the
  /// caller's variables, so nothing is copied.
  void inlineCall(const Operation& operation, const Symbols& symbols) {
    const size_t calleeIndex = operation.operand(0).kind == ptx::Operand::List ? 1 : 0;
    if (operation.operand(calleeIndex).name == "__assertfail") {
      builder_.emit(failAssertion);
      return;
    }
    const ptx::Function& callee =
        *lookUp(symbols, &Symbols::functions, operation.operand(calleeIndex));
    if (std::ranges::count(calls_, &callee, &Call::function) != 0) {
      refuse("recursion is not implemented");
    }
    Symbols parameters{&module_};
    const auto bind = [&](const std::vector<ptx::Variable>& formals, size_t operand) {
      if (formals.empty()) return;
      const std::span<const ptx::Operand> actuals = operation.elements(operand);
      if (actuals.size() != formals.size()) refuse("its arguments do not match the function's");
      for (size_t index = 0; index < formals.size(); ++index) {
        parameters.variables[formals[index].name] =
            lookUp(symbols, &Symbols::variables, actuals[index]);
      }
    };
    bind(callee.results, 0);
    bind(callee.parameters, calleeIndex + 1);
    decodeBody(callee, parameters);
  }

  Kernel& kernel_;
  const Symbols& module_;
  Builder builder_;
  std::vector<Call> calls_;
  uint32_t frameBytes_ = 0;
  const ptx::Statement* current_ = nullptr;
};

/// The most registers that ptxas can give a thread under the kernel's bounds, or 0 without any.
uint32_t registersAllowed(const ptx::Function& function) {
  constexpr uint32_t kOfMultiprocessor = 64 * 1024;
  constexpr uint32_t kOfThread = 256;
  constexpr uint32_t kGranule = 8;
  if (function.maxRegisters) return roundUp(*function.maxRegisters, kGranule);
  const uint64_t threads = roundUp(function.maxThreads.value_or(0), kLanes) *
                           std::max(function.minBlocksPerMultiprocessor, 1U);
  if (threads == 0) return 0;
  return std::min<uint32_t>(kOfThread, kOfMultiprocessor / threads / kGranule * kGranule);
}

}  // namespace

Kernel decodeKernel(const ptx::Function& function, const Symbols& module) {
  Kernel kernel{.name = std::string(function.name),
                .clusterSize = function.clusterSize,
                .registers = registersAllowed(function)};
  KernelDecoder(kernel, module).decode(function);
  watchWarpgroupRegisters(kernel);
  packRows(kernel);
  batchFmas(kernel);
  rankInstructions(kernel);
  return kernel;
}

}  // namespace salicon::gpusim
