#include "tools/gpusim/driver/module.h"

#include <cstring>

#include "tools/gpusim/decode/decode.h"
#include "tools/gpusim/error.h"

namespace salicon::gpusim {
namespace {

void initialise(const ptx::Variable& variable, const Symbols& symbols, DeviceMemory& memory) {
  std::byte* bytes = memory.hostRange(symbols.variables.at(variable.name).address, variable.bytes);
  std::memset(bytes, 0, variable.bytes);
  for (const ptx::Operand& element : variable.initializer) {
    uint64_t bits = element.bitsAs(variable.type);
    if (element.kind == ptx::Operand::Name) {
      const VariableSymbol* target = symbols.find(&Symbols::variables, element.name);
      if (!target) {
        fail(CUDA_ERROR_INVALID_PTX, "'{}' is initialised with '{}', which is not a variable",
             variable.name, element.name);
      }
      bits += target->address;
    }
    std::memcpy(bytes, &bits, variable.type.bytes());
    bytes += variable.type.bytes();
  }
}

Function loadFunction(const ptx::Function& source, const Symbols& symbols, int architecture) {
  Kernel kernel = decodeKernel(source, symbols);
  const uint32_t staticBytes = kernel.staticSharedBytes;
  if (staticBytes > kDefaultSharedBytes) {
    fail(CUDA_ERROR_INVALID_PTX,
         "kernel '{}' has {} bytes of static shared memory; the limit is {}", source.name,
         staticBytes, kDefaultSharedBytes);
  }
  return {std::move(kernel), architecture, source.maxThreads.value_or(kMaxThreads),
          kDefaultSharedBytes - staticBytes};
}

/// What a driver links into a module. A condition's handle is the address of its word here.
const ptx::Module& driverFunctions() {
  static const auto* const kModule = new ptx::Module(ptx::parse(R"(
.version 8.3
.target sm_75
.address_size 64
.func cudaGraphSetConditional(.param .b64 handle, .param .b32 value) {
  .reg .b64 %address;
  .reg .b32 %word;
  ld.param.u64 %address, [handle];
  ld.param.u32 %word, [value];
  st.global.u32 [%address], %word;
  ret;
})"));
  return *kModule;
}

void load(const ptx::Module& source, Module& module, DeviceMemory& memory) {
  Symbols symbols;
  for (const ptx::Variable& variable : source.variables) {
    VariableSymbol& symbol = symbols.variables[variable.name] = {&variable, variable.space};
    if (variable.space == Space::Shared) continue;
    symbol.address = memory.allocate(Allocation::ModuleVariable, variable.bytes);
    module.variables.push_back(symbol.address);
  }
  for (const ptx::Variable& variable : source.variables) {
    if (variable.space != Space::Shared) initialise(variable, symbols, memory);
  }
  for (const ptx::Module* each : {&driverFunctions(), &source}) {
    for (const ptx::Function& function : each->functions)
      symbols.functions[function.name] = &function;
  }
  for (const ptx::Function& function : source.functions) {
    if (!function.isKernel) continue;
    module.functions.emplace(function.name, loadFunction(function, symbols, source.architecture));
  }
}

}  // namespace

Module loadModule(std::string_view text, const Gpu& gpu, DeviceMemory& memory) {
  const ptx::Module source = ptx::parse(text);
  if (source.architecture > gpu.architecture ||
      (source.isSpecific && source.architecture != gpu.architecture)) {
    fail(CUDA_ERROR_INVALID_PTX, "the PTX is for sm_{}{}, and the simulated GPU is an sm_{}",
         source.architecture, source.isSpecific ? "a" : "", gpu.architecture);
  }
  Module module;
  try {
    load(source, module, memory);
  } catch (...) {
    unloadModule(module, memory);
    throw;
  }
  return module;
}

void unloadModule(const Module& module, DeviceMemory& memory) {
  for (const uint64_t address : module.variables) memory.free(Allocation::ModuleVariable, address);
}

}  // namespace salicon::gpusim
