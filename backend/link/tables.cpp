#include "backend/link/tables.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "backend/link/c_text.h"
#include "backend/link/entry_table.h"
#include "backend/link/ports.h"

namespace salicon {
namespace {

int x86LevelOf(const Target& target) {
  constexpr std::string_view kFamily = "x86-64-v";
  const auto* cpu = std::get_if<CpuTarget>(&target);
  return cpu && cpu->arch.starts_with(kFamily) ? std::stoi(cpu->arch.substr(kFamily.size())) : 0;
}

std::string tensorInfo(const Plan& plan, const Port& port, CArrays& arrays) {
  Rows extents;
  for (const Expr extent : port.type.shape) {
    extents.push_back(
        braced({cInteger(std::max<int64_t>(extent.bounds().min, 0)), cInteger(extent.bounds().max),
                extent.isConstant() ? "NULL" : cString(toString(extent))}));
  }
  return fmt::format(
      "{{{}, {}, {}, {}, {}, {}}}", cString(port.name), static_cast<int>(port.type.dtype),
      extents.size(), arrays.add("salicon_extent", extents), portBytes(plan, port),
      dependsOnData(plan.graph, port.type.shape) ? "SALICON_SHAPE_DEPENDS_ON_DATA" : "0");
}

std::string info(const Library& library, CArrays& arrays) {
  const Plan& plan = library.plan;
  Rows inputs;
  Rows outputs;
  for (const Port& port : plan.ports) {
    (port.isInput ? inputs : outputs).push_back(tensorInfo(plan, port, arrays));
  }
  const std::string entry =
      braced({cString("main"), arrays.addCounted("salicon_tensor_info", inputs),
              arrays.addCounted("salicon_tensor_info", outputs)});
  return braced({
      "sizeof(salicon_info)",
      cString(library.prefix()),
      cString(targetName(library.target)),
      cString(archName(library.target)),
      arrays.addCounted("salicon_entry_info", {entry}),
      cInteger(plan.weightsBytes),
      cInteger(plan.arenaBytes),
      cInteger(library.stagingBytes()),
      cInteger(plan.stateBytes),
      library.externalWeights ? cString(library.weightsPath().filename().string()) : "NULL",
  });
}

std::string stateFields(const Plan& plan) {
  return fmt::format(".zeroedStateBytes = {}, .hasSeed = {}, .seedOffset = {}",
                     plan.zeroedStateBytes, plan.seed.has_value(),
                     plan.seed ? plan.buffers[*plan.seed].offset : 0);
}

std::string checkFields(const Plan& plan, CArrays& arrays) {
  // The checks' kernels may all have been found to be dead.
  if (!plan.statusWord) return ".checkCount = 0";
  Rows messages;
  for (Value check : plan.checks) {
    const std::string where = check->origin.op.empty() ? "" : toString(check->origin) + ": ";
    messages.push_back(cString(where + check->as<Check>()->message));
  }
  return fmt::format(".checkMessages = {}, .statusWordOffset = {}",
                     arrays.addCounted("const char*", messages),
                     plan.buffers[*plan.statusWord].offset);
}

std::string targetFields(const Library& library, CArrays& arrays) {
  const auto* cuda = std::get_if<CudaTarget>(&library.target);
  if (!cuda) return fmt::format(".x86Level = {}", x86LevelOf(library.target));
  Rows archs;
  for (const int arch : cuda->archs) archs.push_back(std::to_string(arch));
  return fmt::format(".fatbin = {}, .archs = {}, .cudaVersion = {}", kFatbinSymbol,
                     arrays.addCounted("int", archs), library.toolchain.cudaVersion);
}

}  // namespace

std::string generateTables(const Library& library, std::optional<uint64_t> weightsChecksum) {
  const Plan& plan = library.plan;
  CArrays arrays;
  const EntryTable entry = generateEntry(plan, library.code, arrays);

  std::string declarations =
      fmt::format("extern const unsigned char {}[], {}[];\n", kWeightsSymbol, kFatbinSymbol);
  const bool isCpu = std::holds_alternative<CpuTarget>(library.target);
  Rows kernels;
  for (const KernelCall& call : entry.kernels) {
    const std::string& symbol = call.symbol;
    if (isCpu) declarations += fmt::format("SaliconCpuKernel {};\n", symbol);
    kernels.push_back(
        braced({cString(symbol), isCpu ? symbol : "NULL", cInteger(call.sharedBytes)}));
  }

  const Rows fields = {
      ".info = " + info(library, arrays),
      ".entries = " + arrays.add("SaliconEntry", {entry.initialiser}),
      ".kernels = " + arrays.addCounted("SaliconKernel", kernels),
      weightsChecksum ? fmt::format(".weightsChecksum = {:#x}ULL", *weightsChecksum)
                      : fmt::format(".weights = {}", kWeightsSymbol),
      stateFields(plan),
      checkFields(plan, arrays),
      fmt::format(".maxPorts = {}", plan.ports.size()),
      fmt::format(".maxProgramLength = {}", entry.programLength),
      fmt::format(".maxHeld = {}", entry.heldCount),
      fmt::format(".maxArguments = {}", entry.maxArguments),
      fmt::format(".maxDimensions = {}", entry.maxDimensions),
      fmt::format(".cudnn = {}, .offerCount = {}", entry.offerCount > 0 ? "&kSaliconCudnn" : "NULL",
                  entry.offerCount),
      targetFields(library, arrays),
  };
  return fmt::format(
      "#include \"runtime/tables.h\"\n\n{}{}const SaliconPlan kSaliconPlan = {{\n  {}}};\n",
      declarations, arrays.text(), fmt::join(fields, ",\n  "));
}

}  // namespace salicon
