#include "tools/gpusim/driver/plan.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <utility>

#include "tools/gpusim/driver/library.h"

namespace salicon::gpusim {
namespace {

/// A library's salicon_info is the start of its tables.
const SaliconPlan* planHolding(const void* image) {
  const auto* library = reinterpret_cast<const SaliconLibrary*>(libraryHolding(image));
  if (!library) return nullptr;
  const auto* only = reinterpret_cast<const SaliconPlan*>(library);
  constexpr uint64_t kLeastAddress = 4096;
  const auto plans = library->version < kLeastAddress
                         ? std::span(library->plans, library->planCount)
                         : std::span(&std::as_const(only), 1);
  // A plan's fatbins follow one another, and so do the plans'.
  const SaliconPlan* found = nullptr;
  for (const SaliconPlan* plan : plans) {
    if (std::less_equal<const void*>{}(plan->fatbins, image)) found = plan;
  }
  return found;
}

void addLaunch(const SaliconLaunch& launch, PlannedArguments& planned) {
  for (size_t index = 0; index < launch.argumentCount; ++index) {
    const SaliconArgument& argument = launch.arguments[index];
    if (index == planned.size()) planned.push_back({argument.bytes, argument.use});
    planned[index].bytes = std::max(planned[index].bytes, argument.bytes);
    if (planned[index].use != argument.use) planned[index].use = kSaliconUpdates;
  }
}

void addSteps(const SaliconPlan& plan, SaliconSteps steps,
              std::map<std::string, PlannedArguments>& kernels) {
  for (const SaliconStep& step : std::span(steps.items, steps.count)) {
    if (step.kind == kSaliconIf) addSteps(plan, step.branch.body, kernels);
    if (step.kind == kSaliconLoop) addSteps(plan, step.loop.body, kernels);
    if (step.kind == kSaliconLaunch) {
      addLaunch(step.launch, kernels[plan.kernels[step.launch.kernel].symbol]);
    }
  }
}

/// Up to `bytes` from `address`, as far as one live allocation holds them.
Range rangeFrom(uint64_t address, uint64_t bytes, const DeviceMemory& memory) {
  const Allocation* allocation = memory.nearest(address);
  if (!allocation || !allocation->holds(address, 0)) return {address, address};
  return {address, address + std::min(bytes, allocation->address + allocation->bytes - address)};
}

bool overlapsAnother(const Buffer& buffer, const Buffers& buffers, bool thatIsWritten) {
  return std::ranges::any_of(buffers.list, [&](const Buffer& other) {
    return &other != &buffer && other.range.overlaps(buffer.range) &&
           (!thatIsWritten || other.use != kSaliconReads);
  });
}

}  // namespace

std::map<std::string, PlannedArguments> findPlan(const void* image) {
  std::map<std::string, PlannedArguments> kernels;
  const SaliconPlan* plan = planHolding(image);
  for (size_t entry = 0; plan && entry < plan->info.entry_count; ++entry) {
    addSteps(*plan, plan->entries[entry].steps, kernels);
  }
  return kernels;
}

Buffers buffersOf(const PlannedArguments& plan, std::span<const std::byte> parameters,
                  const DeviceMemory& memory) {
  std::vector<uint64_t> words(parameters.size() / sizeof(uint64_t));
  if (!words.empty()) std::memcpy(words.data(), parameters.data(), words.size() * sizeof(uint64_t));
  Buffers buffers{.arePlanned = !plan.empty()};
  if (buffers.arePlanned) {
    for (size_t index = 0; index < std::min(plan.size(), words.size()); ++index) {
      buffers.list.push_back({rangeFrom(words[index], plan[index].bytes, memory), plan[index].use});
    }
    for (Buffer& buffer : buffers.list) {
      buffer.mayChange = buffer.use != kSaliconReads || overlapsAnother(buffer, buffers, true);
    }
    return buffers;
  }
  std::ranges::sort(words);
  for (size_t index = 0; index < words.size(); ++index) {
    const uint64_t next = index + 1 < words.size() ? words[index + 1] : ~uint64_t{0};
    const Range range = rangeFrom(words[index], next - words[index], memory);
    if (!range.isEmpty()) buffers.list.push_back({range});
  }
  return buffers;
}

void forgetOldContents(const Buffers& buffers, const DeviceMemory& memory) {
  for (const Buffer& buffer : buffers.list) {
    const auto [first, end] = buffer.range;
    if (buffer.use != kSaliconCreates || first == end || overlapsAnother(buffer, buffers, false)) {
      continue;
    }
    const Allocation& allocation = memory.holderOf(first, end - first);
    allocation.written.set(first - allocation.address, end - first, false);
  }
}

}  // namespace salicon::gpusim
