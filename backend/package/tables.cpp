#include "backend/package/tables.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "backend/package/entry_table.h"
#include "backend/package/ports.h"
#include "backend/package/state_table.h"
#include "backend/package/weights_layout.h"
#include "backend/toolchain/c_text.h"
#include "ir/support/error.h"

namespace salicon {
namespace {

int x86LevelOf(const Target& target) {
  constexpr std::string_view kFamily = "x86-64-v";
  const auto* cpu = std::get_if<CpuTarget>(&target);
  return cpu && cpu->arch.starts_with(kFamily) ? std::stoi(cpu->arch.substr(kFamily.size())) : 0;
}

std::string flagsOf(const EntryPlan& entry, const Port& port) {
  if (Sequences::of(entry.graph()) && port.isInput && port.name == "slots")
    return "SALICON_NAMES_SLOTS";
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

std::string checkFields(const Plan& plan, CArrays& arrays) {
  // The checks' kernels may all have been found to be dead.
  if (!plan.statusWord) return ".checkCount = 0";
  Rows checks;
  for (const auto& [node, message] : plan.failures) {
    const bool guardsStep = node->as<Check>() && node->as<Check>()->guardsStep;
    const std::string where = node->origin().op.empty() ? "" : toString(node->origin()) + ": ";
    checks.push_back(braced(
        {guardsStep ? "SALICON_NOT_FINITE" : "SALICON_CHECK_FAILED", cString(where + message)}));
  }
  return fmt::format(".checks = {}, .statusWordOffset = {}",
                     arrays.addCounted("SaliconCheck", checks),
                     plan.buffers[*plan.statusWord].offset);
}

/// Their offsets, by name.
std::multimap<std::string, int64_t> variablesOf(const Plan& plan) {
  std::multimap<std::string, int64_t> offsets;
  for (const Buffer& buffer : plan.buffers) {
    if (buffer.region == Region::Variables) offsets.emplace(buffer.name, buffer.offset);
  }
  return offsets;
}

/// Writes the tables of a library's plans, which share those that describe its interface.
class TablesWriter {
 public:
  TablesWriter(const Library& library, std::optional<uint64_t> weightsChecksum)
      : library_(library), checksum_(weightsChecksum), weights_(layOutWeights(library.plans)) {
    Rows entries;
    for (const EntryPlan& entry : library.entries()) entries.push_back(entryInfo(entry, arrays_));
    entriesInfo_ = arrays_.addCounted("salicon_entry_info", entries);
    Rows variables;
    Rows offsets;
    for (const Buffer* each : library.variables()) {
      variables.push_back(tensorInfo({each->name, each->type}, each->bytes, "0", arrays_));
      offsets.push_back(cInteger(each->offset));
    }
    variablesInfo_ = arrays_.addCounted("salicon_tensor_info", variables);
    variableOffsets_ = arrays_.add("uint64_t", offsets);
  }

  std::string write() && {
    Rows plans;
    Rows pointers;
    for (size_t index = 0; index < library_.plans.size(); ++index) {
      plans.push_back(plan(index));
      pointers.push_back(fmt::format("&kSaliconPlans[{}]", index));
    }
    return fmt::format(R"(#include "runtime/core/tables.h"

{}{}static const SaliconPlan kSaliconPlans[] = {};
static const SaliconPlan* const kPlans[] = {};
const SaliconLibrary kSaliconLibrary = {{{}, kSaliconTablesVersion, kPlans, {}}};
)",
                       declarations_, arrays_.text(), braced(plans), braced(pointers),
                       info(library_.plans, archName(library_.targets())), plans.size());
  }

 private:
  std::string info(std::span<const TargetPlan> plans, const std::string& arch) const {
    const Memory memory = memoryOf(plans);
    return braced({
        "sizeof(salicon_info)",
        cString(library_.prefix()),
        cString(targetName(library_)),
        cString(arch),
        entriesInfo_,
        cInteger(memory.weights),
        cInteger(memory.arena),
        cInteger(memory.staging),
        cInteger(memory.state),
        library_.externalWeights ? cString(library_.weightsPath().filename().string()) : "NULL",
        variablesInfo_,
        cInteger(memory.variables),
    });
  }

  std::string kernels(const std::vector<KernelCall>& calls) {
    Rows rows;
    for (const KernelCall& call : calls) {
      if (!library_.isCuda()) declarations_ += fmt::format("SaliconCpuKernel {};\n", call.symbol);
      rows.push_back(
          braced({cString(call.symbol), library_.isCuda() ? "NULL" : call.symbol,
                  cInteger(call.sharedBytes), cInteger(std::min(call.persistentBlocks, UINT16_MAX)),
                  cInteger(call.clusterBlocks), fmt::to_string(call.awaitsPredecessor)}));
    }
    return arrays_.addCounted("SaliconKernel", rows);
  }

  std::string weightsFields(size_t index) {
    Rows ranges;
    for (const auto& [from, to, bytes] : weights_.ranges[index]) {
      ranges.push_back(braced({cInteger(from), cInteger(to), cInteger(bytes)}));
    }
    return fmt::format("{}, .storedWeightsBytes = {}, .weightRanges = {}",
                       checksum_ ? fmt::format(".weightsChecksum = {:#x}ULL", *checksum_)
                                 : fmt::format(".weights = {}", kWeightsSymbol),
                       weights_.bytes, arrays_.addCounted("SaliconRange", ranges));
  }

  std::string targetFields(size_t index) {
    const TargetPlan& planned = library_.plans[index];
    const auto* cuda = std::get_if<CudaTarget>(&planned.target);
    if (!cuda) {
      return fmt::format(".x86Level = {}, .scratchBytes = {}", x86LevelOf(planned.target),
                         planned.code.scratchBytes);
    }
    declarations_ += fmt::format("extern const unsigned char {}[];\n", fatbinSymbol(index));
    Rows archs;
    for (const int arch : cuda->archs) archs.push_back(std::to_string(arch));
    return fmt::format(".fatbins = {}, .archs = {}, .isArchSpecific = {}, .cudaVersion = {}",
                       fatbinSymbol(index), arrays_.addCounted("int", archs), cuda->isArchSpecific,
                       library_.toolchain.cudaVersion);
  }

  std::string plan(size_t index) {
    const TargetPlan& planned = library_.plans[index];
    expect(variablesOf(planned.plan) == variablesOf(library_.plans.front().plan),
           "all plans lay out the variables alike");
    const EntryTables entries = generateEntries(planned, weights_.ranges[index], arrays_);
    Rows parts;
    for (const KernelCall& call : entries.kernels) parts.push_back(cInteger(call.part));
    const Rows fields = {
        ".info = " + info({&planned, 1}, archName(planned.target)),
        ".entries = " + arrays_.add("SaliconEntry", entries.initialisers),
        ".changesVariables = " + arrays_.add("bool", entries.changesVariables),
        ".kernels = " + kernels(entries.kernels),
        weightsFields(index),
        ".variableOffsets = " + variableOffsets_,
        fmt::format(".initialBytes = {}", planned.plan.initialBytes),
        stateFields(planned.plan, arrays_),
        checkFields(planned.plan, arrays_),
        fmt::format(".maxPorts = {}", entries.maxPorts),
        fmt::format(".maxProgramLength = {}", entries.maxProgramLength),
        fmt::format(".maxHeld = {}", entries.maxHeld),
        fmt::format(".maxArguments = {}", entries.maxArguments),
        fmt::format(".maxDimensions = {}", entries.maxDimensions),
        ".tensorMaps = " + arrays_.addCounted("SaliconTensorMap", entries.tensorMaps),
        fmt::format(".maxTensorMaps = {}", entries.maxTensorMaps),
        fmt::format(".hasDecisions = {}", entries.hasDecisions),
        fmt::format(".cudnn = {}, .externalCallCount = {}",
                    entries.externalCallCount > 0 ? "&kSaliconCudnn" : "NULL",
                    entries.externalCallCount),
        fmt::format(".fatbinCount = {}", planned.code.parts + planned.code.plugins.size()),
        ".fatbinOfKernel = " + arrays_.add("uint8_t", parts),
        fmt::format(".modelDigest = {:#x}ULL", library_.modelDigest),
        ".checkpointMetadata = " + cString(library_.checkpointMetadata),
        fmt::format(".recipesDigest = {:#x}ULL", library_.recipesDigest()),
        targetFields(index),
    };
    return fmt::format("{{\n  {}}}", fmt::join(fields, ",\n  "));
  }

  const Library& library_;
  std::optional<uint64_t> checksum_;
  WeightsLayout weights_;
  CArrays arrays_;
  std::string declarations_ = fmt::format("extern const unsigned char {}[];\n", kWeightsSymbol);
  std::string entriesInfo_;
  std::string variablesInfo_;
  std::string variableOffsets_;
};

}  // namespace

std::string fatbinSymbol(size_t plan) { return fmt::format("saliconFatbin{}", plan); }

std::string generateTables(const Library& library, std::optional<uint64_t> weightsChecksum) {
  return TablesWriter(library, weightsChecksum).write();
}

}  // namespace salicon
