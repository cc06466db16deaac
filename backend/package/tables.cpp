#include "backend/package/tables.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "backend/package/c_text.h"
#include "backend/package/entry_table.h"
#include "backend/package/overwritten_state.h"
#include "backend/package/ports.h"

namespace salicon {
namespace {

int x86LevelOf(const Target& target) {
  constexpr std::string_view kFamily = "x86-64-v";
  const auto* cpu = std::get_if<CpuTarget>(&target);
  return cpu && cpu->arch.starts_with(kFamily) ? std::stoi(cpu->arch.substr(kFamily.size())) : 0;
}

std::string flagsOf(const EntryPlan& entry, const Port& port) {
  const bool fromData = dependsOnData(entry.graph(), entry.shapeOf(port));
  return fmt::format("{}{}", fromData ? "SALICON_SHAPE_DEPENDS_ON_DATA" : "0",
                     entry.rankVaries(port) ? " | SALICON_RANK_VARIES" : "");
}

std::string tensorInfo(const Port& port, int64_t bytes, const std::string& flags, CArrays& arrays) {
  Rows extents;
  for (const Expr extent : port.type.shape) {
    extents.push_back(
        braced({cInteger(std::max<int64_t>(extent.bounds().min, 0)), cInteger(extent.bounds().max),
                extent.isConstant() ? "NULL" : cString(toString(extent))}));
  }
  return fmt::format("{{{}, {}, {}, {}, {}, {}}}", cString(port.name),
                     static_cast<int>(port.type.dtype), extents.size(),
                     arrays.add("salicon_extent", extents), bytes, flags);
}

std::string entryInfo(const EntryPlan& entry, CArrays& arrays) {
  Rows inputs;
  Rows outputs;
  for (const Port& port : entry.ports) {
    (port.isInput ? inputs : outputs)
        .push_back(tensorInfo(port, portBytes(entry, port), flagsOf(entry, port), arrays));
  }
  return braced({cString(entry.name), arrays.addCounted("salicon_tensor_info", inputs),
                 arrays.addCounted("salicon_tensor_info", outputs)});
}

std::string info(const Library& library, CArrays& arrays) {
  const Plan& plan = library.plan;
  Rows entries;
  for (const EntryPlan& entry : library.plan.entries) entries.push_back(entryInfo(entry, arrays));
  Rows variables;
  for (const Buffer* variable : library.variables()) {
    variables.push_back(tensorInfo({variable->name, variable->type}, variable->bytes, "0", arrays));
  }
  return braced({
      "sizeof(salicon_info)",
      cString(library.prefix()),
      cString(targetName(library.target)),
      cString(archName(library.target)),
      arrays.addCounted("salicon_entry_info", entries),
      cInteger(plan.weightsBytes),
      cInteger(plan.arenaBytes),
      cInteger(stagingBytesOf(library.plan, library.target)),
      cInteger(plan.stateBytes),
      library.externalWeights ? cString(library.weightsPath().filename().string()) : "NULL",
      arrays.addCounted("salicon_tensor_info", variables),
      cInteger(plan.variablesBytes),
  });
}

std::string stateFields(const Library& library, CArrays& arrays) {
  Rows overwritten;
  for (const BufferId id : overwrittenStateOf(library.plan)) {
    const Buffer& buffer = library.plan.buffers[id];
    overwritten.push_back(
        braced({"kSaliconState", cInteger(buffer.offset), cInteger(buffer.bytes)}));
  }
  const std::optional<BufferId> seed = library.plan.seed;
  return fmt::format(".zeroedStateBytes = {}, .hasSeed = {}, .seedOffset = {}, .overwritten = {}",
                     library.plan.zeroedStateBytes, seed.has_value(),
                     seed ? library.plan.buffers[*seed].offset : 0,
                     arrays.addCounted("SaliconArgument", overwritten));
}

std::string variableFields(const Library& library, CArrays& arrays) {
  Rows offsets;
  for (const Buffer* variable : library.variables()) offsets.push_back(cInteger(variable->offset));
  return fmt::format(".variableOffsets = {}, .initialBytes = {}", arrays.add("uint64_t", offsets),
                     library.plan.initialBytes);
}

std::string checkFields(const Library& library, CArrays& arrays) {
  const std::optional<BufferId> word = library.plan.statusWord;
  // The checks' kernels may all have been found to be dead.
  if (!word) return ".checkCount = 0";
  Rows checks;
  for (Value node : library.plan.checks) {
    const Check& check = *node->as<Check>();
    const std::string where = node->origin().op.empty() ? "" : toString(node->origin()) + ": ";
    checks.push_back(braced({check.guardsStep ? "SALICON_NOT_FINITE" : "SALICON_CHECK_FAILED",
                             cString(where + check.message)}));
  }
  return fmt::format(".checks = {}, .statusWordOffset = {}",
                     arrays.addCounted("SaliconCheck", checks), library.plan.buffers[*word].offset);
}

std::string targetFields(const Library& library, CArrays& arrays) {
  const auto* cuda = std::get_if<CudaTarget>(&library.target);
  if (!cuda) {
    return fmt::format(".x86Level = {}, .scratchBytes = {}", x86LevelOf(library.target),
                       library.code.scratchBytes);
  }
  Rows archs;
  for (const int arch : cuda->archs) archs.push_back(std::to_string(arch));
  return fmt::format(".fatbin = {}, .archs = {}, .isArchSpecific = {}, .cudaVersion = {}",
                     kFatbinSymbol, arrays.addCounted("int", archs), cuda->isArchSpecific,
                     library.toolchain.cudaVersion);
}

}  // namespace

std::string generateTables(const Library& library, std::optional<uint64_t> weightsChecksum) {
  CArrays arrays;
  const EntryTables entries = generateEntries(library, arrays);

  std::string declarations =
      fmt::format("extern const unsigned char {}[], {}[];\n", kWeightsSymbol, kFatbinSymbol);
  const bool isCpu = std::holds_alternative<CpuTarget>(library.target);
  Rows kernels;
  for (const KernelCall& call : entries.kernels) {
    const std::string& symbol = call.symbol;
    if (isCpu) declarations += fmt::format("SaliconCpuKernel {};\n", symbol);
    kernels.push_back(
        braced({cString(symbol), isCpu ? symbol : "NULL", cInteger(call.sharedBytes),
                cInteger(std::min(call.persistentBlocks, UINT16_MAX)), cInteger(call.clusterBlocks),
                fmt::to_string(call.awaitsPredecessor)}));
  }

  const Rows fields = {
      ".info = " + info(library, arrays),
      ".entries = " + arrays.add("SaliconEntry", entries.initialisers),
      ".changesVariables = " + arrays.add("bool", entries.changesVariables),
      ".kernels = " + arrays.addCounted("SaliconKernel", kernels),
      weightsChecksum ? fmt::format(".weightsChecksum = {:#x}ULL", *weightsChecksum)
                      : fmt::format(".weights = {}", kWeightsSymbol),
      variableFields(library, arrays),
      stateFields(library, arrays),
      checkFields(library, arrays),
      fmt::format(".maxPorts = {}", entries.maxPorts),
      fmt::format(".maxProgramLength = {}", entries.maxProgramLength),
      fmt::format(".maxHeld = {}", entries.maxHeld),
      fmt::format(".maxArguments = {}", entries.maxArguments),
      fmt::format(".maxDimensions = {}", entries.maxDimensions),
      ".tensorMaps = " + arrays.addCounted("SaliconTensorMap", entries.tensorMaps),
      fmt::format(".maxTensorMaps = {}", entries.maxTensorMaps),
      fmt::format(".cudnn = {}, .externalCallCount = {}",
                  entries.externalCallCount > 0 ? "&kSaliconCudnn" : "NULL",
                  entries.externalCallCount),
      targetFields(library, arrays),
  };
  return fmt::format(
      "#include \"runtime/core/tables.h\"\n\n{}{}const SaliconPlan kSaliconPlan = {{\n  {}}};\n",
      declarations, arrays.text(), fmt::join(fields, ",\n  "));
}

}  // namespace salicon
