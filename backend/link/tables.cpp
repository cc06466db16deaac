#include "backend/link/tables.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "backend/link/c_text.h"
#include "backend/link/ports.h"
#include "backend/link/program.h"
#include "ir/error.h"

namespace salicon {
namespace {

using Rows = std::vector<std::string>;

int x86LevelOf(const Target& target) {
  constexpr std::string_view kFamily = "x86-64-v";
  const auto* cpu = std::get_if<CpuTarget>(&target);
  return cpu && cpu->arch.starts_with(kFamily) ? std::stoi(cpu->arch.substr(kFamily.size())) : 0;
}

/// Each method defines the arrays that a part of the plan needs, and returns its initialiser.
class TableWriter {
 public:
  explicit TableWriter(const Library& library)
      : library_(library),
        plan_(library.plan),
        cuda_(std::get_if<CudaTarget>(&library.target)),
        ports_(portsOf(plan_.graph)),
        program_(plan_.graph.dimensions()) {}

  std::string write() {
    text_ = fmt::format("#include \"runtime/tables.h\"\n\nextern const unsigned char {}[], {}[];\n",
                        kWeightsSymbol, kFatbinSymbol);
    // A braced list is evaluated in order, and later fields count what earlier ones gathered.
    const Rows fields = {
        ".info = " + info(),
        ".entries = " + array("SaliconEntry", {entry()}),
        ".kernels = " + kernels(),
        fmt::format(".kernelCount = {}", symbols_.size()),
        fmt::format(".weights = {}", kWeightsSymbol),
        checkFields(),
        fmt::format(".maxPorts = {}", ports_.size()),
        fmt::format(".maxProgramLength = {}", program_.instructions().size()),
        fmt::format(".maxArguments = {}", maxArguments_),
        cuda_ ? cudaFields() : fmt::format(".x86Level = {}", x86LevelOf(library_.target)),
    };
    return text_ + fmt::format("const SaliconPlan kSaliconPlan = {{\n  {}}};\n",
                               fmt::join(fields, ",\n  "));
  }

 private:
  /// Returns a pointer to the rows: null if there are none, as C has no empty arrays.
  std::string array(std::string_view type, const Rows& rows) {
    if (rows.empty()) return "NULL";
    std::string name = fmt::format("kTable{}", arrays_++);
    text_ +=
        fmt::format("static {} const {}[] = {{\n  {}}};\n", type, name, fmt::join(rows, ",\n  "));
    return name;
  }

  /// The pointer, and then the count.
  std::string countedArray(std::string_view type, const Rows& rows) {
    return fmt::format("{}, {}", array(type, rows), rows.size());
  }

  std::string tensorInfo(const Port& port) {
    Rows extents;
    for (const Expr extent : port.type.shape) {
      extents.push_back(fmt::format("{{{}, {}, {}}}", std::max<int64_t>(extent.bounds().min, 0),
                                    extent.bounds().max,
                                    extent.isConstant() ? "NULL" : cString(toString(extent))));
    }
    return fmt::format("{{{}, {}, {}, {}, {}}}", cString(port.name),
                       static_cast<int>(port.type.dtype), extents.size(),
                       array("salicon_extent", extents), maxBytes(port.type));
  }

  std::string info() {
    Rows inputs;
    Rows outputs;
    for (const Port& port : ports_) (port.isInput ? inputs : outputs).push_back(tensorInfo(port));
    const Rows fields = {cString("main"), countedArray("salicon_tensor_info", inputs),
                         countedArray("salicon_tensor_info", outputs)};
    const std::string entries =
        countedArray("salicon_entry_info", {fmt::format("{{{}}}", fmt::join(fields, ", "))});
    return fmt::format("{{sizeof(salicon_info), {}, {}, {}, {}, {}, {}, {}}}",
                       cString(library_.prefix()), cString(targetName(library_.target)),
                       cString(archName(library_.target)), entries, plan_.weightsBytes,
                       plan_.arenaBytes, library_.stagingBytes());
  }

  std::string ports() {
    Rows rows;
    for (const Port& port : ports_) {
      Rows extents;
      for (const Expr extent : port.type.shape) {
        extents.push_back(std::to_string(program_.slotOf(extent)));
      }
      const int elementBytes = bytesOf(port.type.dtype);
      const SaliconSlot bytes = program_.slotOf(elementCount(port.type.shape) * elementBytes);
      rows.push_back(
          fmt::format("{{{}, {}, {}}}", array("SaliconSlot", extents), bytes, elementBytes));
    }
    return array("SaliconPort", rows);
  }

  std::string requirements() {
    Rows rows;
    for (const Requirement& requirement : plan_.graph.requirements()) {
      rows.push_back(fmt::format("{{{}, {}}}", program_.slotOf(requirement.condition),
                                 cString(requirement.message)));
    }
    return countedArray("SaliconRequirement", rows);
  }

  std::string argument(const Buffer& buffer) const {
    const int64_t firstPort = buffer.region == Region::Output ? plan_.graph.inputs().size() : 0;
    const std::string_view region = buffer.region == Region::Weights ? "kSaliconWeights"
                                    : buffer.region == Region::Arena ? "kSaliconArena"
                                                                     : "kSaliconPort";
    return fmt::format("{{{}, {}}}", region, firstPort + buffer.offset);
  }

  size_t kernelIndex(const std::string& symbol) {
    const auto [place, isNew] = kernelIndices_.emplace(symbol, symbols_.size());
    if (isNew) symbols_.push_back(symbol);
    return place->second;
  }

  std::string steps() {
    expect(library_.code.calls.size() == plan_.steps.size(), "each step has one call");
    Rows rows;
    for (size_t index = 0; index < plan_.steps.size(); ++index) {
      const KernelCall& call = library_.code.calls[index];
      // Such a step need not have a kernel at all.
      if (call.tasks.bounds().max <= 0) continue;
      Rows arguments;
      for (const Placement& place : std::get<Launch>(plan_.steps[index]).arguments) {
        arguments.push_back(argument(plan_.buffers[place.buffer]));
      }
      maxArguments_ = std::max(maxArguments_, arguments.size());
      const SaliconSlot tasks = program_.slotOf(call.tasks);
      rows.push_back(fmt::format("{{{}, {}, {}, {}, {}}}", kernelIndex(call.symbol), tasks,
                                 call.threads, arguments.size(),
                                 array("SaliconArgument", arguments)));
    }
    return countedArray("SaliconStep", rows);
  }

  std::string program() {
    Rows rows;
    for (const auto& [operation, lhs, rhs, constant] : program_.instructions()) {
      rows.push_back(
          fmt::format("{{{}, {}, {}, {}}}", static_cast<int>(operation), lhs, rhs, constant));
    }
    return countedArray("SaliconInstruction", rows);
  }

  std::string entry() {
    const Rows fields = {
        ".ports = " + ports(),
        ".requirements = " + requirements(),
        ".steps = " + steps(),
        ".program = " + program(),
        fmt::format(".dimensionCount = {}", plan_.graph.dimensions().size()),
    };
    return fmt::format("{{{}}}", fmt::join(fields, ", "));
  }

  std::string kernels() {
    Rows rows;
    for (const std::string& symbol : symbols_) {
      if (!cuda_) text_ += fmt::format("SaliconCpuKernel {};\n", symbol);
      rows.push_back(fmt::format("{{{}, {}}}", cString(symbol), cuda_ ? "NULL" : symbol));
    }
    return array("SaliconKernel", rows);
  }

  std::string checkFields() {
    // The checks' kernels may all have been found to be dead.
    if (!plan_.statusWord) return ".checkCount = 0";
    Rows messages;
    for (Value check : plan_.checks) {
      const std::string where = check->origin.op.empty() ? "" : toString(check->origin) + ": ";
      messages.push_back(cString(where + check->as<Check>()->message));
    }
    return fmt::format(".checkMessages = {}, .statusWordOffset = {}",
                       countedArray("const char*", messages),
                       plan_.buffers[*plan_.statusWord].offset);
  }

  std::string cudaFields() {
    Rows archs;
    for (const int arch : cuda_->archs) archs.push_back(std::to_string(arch));
    return fmt::format(".fatbin = {}, .archs = {}, .cudaVersion = {}", kFatbinSymbol,
                       countedArray("int", archs), library_.toolchain.cudaVersion);
  }

  const Library& library_;
  const Plan& plan_;
  const CudaTarget* cuda_;
  std::vector<Port> ports_;
  Program program_;
  /// The kernels, in order of first use.
  std::vector<std::string> symbols_;
  std::map<std::string, size_t> kernelIndices_;
  size_t maxArguments_ = 0;
  int arrays_ = 0;
  std::string text_;
};

}  // namespace

std::string generateTables(const Library& library) { return TableWriter(library).write(); }

}  // namespace salicon
