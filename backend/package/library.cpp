#include "backend/package/library.h"

#include <algorithm>
#include <array>

#include "backend/package/ports.h"
#include "backend/toolchain/c_text.h"
#include "ir/support/error.h"
#include "runtime/salicon.h"

namespace salicon {
namespace {

/// With these, NAME_info, NAME_interface or NAME_wait would be a name of runtime/salicon.h or of
/// libc, whose own function the library would then replace in its host.
constexpr std::array kTakenPrefixes = std::to_array<std::string_view>(
    {"salicon", "salicon_entry", "salicon_get", "salicon_tensor", "cnd", "epoll", "malloc",
     "pthread_barrier", "pthread_cond", "sem"});

std::string nameOf(const std::filesystem::path& library) {
  std::string name = library.filename();
  const size_t versioned = name.rfind(".so.");
  name = versioned == std::string::npos ? library.stem().string() : name.substr(0, versioned);
  return name.starts_with("lib") && name != "lib" ? name.substr(3) : name;
}

}  // namespace

Memory memoryOf(std::span<const TargetPlan> plans) {
  Memory most;
  for (const auto& [target, plan, code] : plans) {
    const int64_t total = totalBytes(plan, target);
    most = {.weights = std::max(most.weights, plan.weightsBytes),
            .variables = std::max(most.variables, plan.variablesBytes),
            .arena = std::max(most.arena, plan.arenaBytes),
            .state = std::max(most.state, plan.stateBytes),
            .staging = std::max(most.staging, stagingBytesOf(plan, target)),
            .context = std::max(most.context, total - plan.weightsBytes - plan.variablesBytes),
            .total = std::max(most.total, total)};
  }
  return most;
}

std::vector<Target> Library::targets() const {
  std::vector<Target> targets;
  std::ranges::transform(plans, std::back_inserter(targets), &TargetPlan::target);
  return targets;
}

std::filesystem::path Library::headerPath() const {
  return path.parent_path() / (nameOf(path) + ".h");
}

std::filesystem::path Library::weightsPath() const {
  return path.parent_path() / (nameOf(path) + ".weights");
}

std::string Library::prefix() const {
  const std::string part = identifierPart(nameOf(path));
  const bool startsWithLetter = !part.empty() && (part.front() < '0' || part.front() > '9');
  return startsWithLetter && std::ranges::count(kTakenPrefixes, part) == 0
             ? part
             : identifierPart("model_" + part);
}

std::vector<const Buffer*> Library::variables() const {
  std::vector<const Buffer*> buffers;
  for (const Buffer& buffer : plans.front().plan.buffers) {
    if (buffer.region == Region::Variables) buffers.push_back(&buffer);
  }
  std::ranges::stable_sort(buffers, std::greater{},
                           [](const Buffer* buffer) { return bytesOf(buffer->type.dtype); });
  return buffers;
}

std::string_view targetName(const Target& target) {
  return std::holds_alternative<CudaTarget>(target) ? "cuda" : "cpu";
}

std::string_view targetName(const Library& library) {
  return targetName(library.plans.front().target);
}

std::string archName(const Target& target) {
  if (const auto* cpu = std::get_if<CpuTarget>(&target)) return cpu->arch;
  std::string list;
  for (const int arch : std::get<CudaTarget>(target).archs) {
    list += fmt::format("{}sm_{}", list.empty() ? "" : ",", arch);
  }
  return std::get<CudaTarget>(target).isArchSpecific ? list + "a" : list;
}

std::string archName(std::span<const Target> targets) {
  std::string list;
  for (const Target& target : targets) list += (list.empty() ? "" : ",") + archName(target);
  return list;
}

void checkPorts(const Graph& graph) {
  for (const Port& port : portsOf(graph)) {
    if (port.type.shape.size() <= SALICON_MAX_RANK) continue;
    refuse(ErrorCode::SizeLimit,
           "{} '{}' has {} axes, and a library's interface carries at most {}",
           port.isInput ? "input" : "output", port.name, port.type.shape.size(), SALICON_MAX_RANK);
  }
}

}  // namespace salicon
