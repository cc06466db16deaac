// Optimises the kernels' LLVM IR and compiles it to an object, in this process.
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include <mutex>

#include "backend/cpu/llvm/emit.h"
#include "backend/cpu/llvm/translate.h"
#include "ir/support/error.h"

namespace salicon {
namespace {

/// The templates have already tiled, vectorised and unrolled. What is left is to put the register
/// arrays in registers and to move index arithmetic out of the loops.
constexpr llvm::StringRef kPipeline =
    "function(sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg,reassociate,"
    "loop-mssa(licm),early-cse,instcombine<no-verify-fixpoint>,simplifycfg,loop-mssa(licm))";

std::unique_ptr<llvm::TargetMachine> createMachine(const CpuTarget& target) {
  static std::once_flag initialised;
  std::call_once(initialised, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
  });
  std::string problem;
  const llvm::Target* backend = llvm::TargetRegistry::lookupTarget(target.triple, problem);
  if (!backend) internalError(problem);
  return std::unique_ptr<llvm::TargetMachine>(backend->createTargetMachine(
      target.triple, target.cpu, target.features, {}, llvm::Reloc::PIC_));
}

void optimize(llvm::Module& module, llvm::TargetMachine& machine) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager calls;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerLoopAnalyses(loops);
  builder.registerFunctionAnalyses(functions);
  builder.registerCGSCCAnalyses(calls);
  builder.registerModuleAnalyses(modules);
  builder.crossRegisterProxies(loops, functions, calls, modules);
  llvm::ModulePassManager passes;
  if (llvm::Error error = builder.parsePassPipeline(passes, kPipeline)) {
    internalError(llvm::toString(std::move(error)));
  }
  passes.run(module, modules);
}

std::string compile(llvm::Module& module, llvm::TargetMachine& machine) {
  llvm::SmallString<0> object;
  llvm::raw_svector_ostream stream(object);
  llvm::legacy::PassManager passes;
  expect(!machine.addPassesToEmitFile(passes, stream, nullptr, llvm::CodeGenFileType::ObjectFile),
         "LLVM cannot emit objects for this target");
  passes.run(module);
  return std::string(object);
}

}  // namespace

void emit(const std::vector<NamedKernel>& kernels, const CpuTarget& target, Code& code) {
  const std::unique_ptr<llvm::TargetMachine> machine = createMachine(target);
  llvm::LLVMContext context;
  llvm::Module module("kernels", context);
  module.setTargetTriple(target.triple);
  module.setDataLayout(machine->createDataLayout());
  for (const NamedKernel& kernel : kernels) {
    code.scratchBytes = std::max(code.scratchBytes, cpu::translate(kernel, target, module));
  }

  // Left to itself, LLVM splits 512-bit vectors in two.
  const std::string vectorBits = std::to_string(target.vectorBytes * 8);
  for (llvm::Function& function : module) {
    if (function.isDeclaration()) continue;
    function.addFnAttr("min-legal-vector-width", vectorBits);
    function.addFnAttr("prefer-vector-width", vectorBits);
  }

  std::string problems;
  if (llvm::raw_string_ostream stream(problems); llvm::verifyModule(module, &stream)) {
    internalError(problems);
  }
  optimize(module, *machine);
  llvm::raw_string_ostream(code.source) << module;
  code.object = compile(module, *machine);
}

}  // namespace salicon
