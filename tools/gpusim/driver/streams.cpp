#include "tools/gpusim/driver/streams.h"

#include <algorithm>

namespace salicon::gpusim {
namespace {

CUstream canonical(CUstream handle) { return handle ? handle : CU_STREAM_LEGACY; }

bool isBuiltIn(CUstream handle) {
  return canonical(handle) == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD;
}

void join(Progress& progress, const Progress& more) {
  for (const auto& [stream, count] : more) progress[stream] = std::max(progress[stream], count);
}

}  // namespace

Streams::Streams() {
  create(CU_STREAM_LEGACY, true);
  create(CU_STREAM_PER_THREAD, true);
}

void Streams::create(CUstream handle, bool blocks) { streams_[handle].blocks = blocks; }

void Streams::destroy(CUstream handle) {
  if (isBuiltIn(handle)) fail(CUDA_ERROR_INVALID_HANDLE, "a default stream cannot be destroyed");
  find(handle).isDestroyed = true;
  makeHostWait({});
}

size_t Streams::createdCount() const {
  return std::ranges::count_if(streams_, [](const auto& entry) {
    return !isBuiltIn(entry.first) && !entry.second.isDestroyed;
  });
}

Streams::Stream& Streams::find(CUstream handle) {
  const auto entry = streams_.find(canonical(handle));
  if (entry == streams_.end() || entry->second.isDestroyed) {
    fail(CUDA_ERROR_INVALID_HANDLE, "there is no such stream");
  }
  return entry->second;
}

Progress& Streams::advance(CUstream handle) {
  Stream& stream = find(handle);
  join(stream.progress, host_);
  for (const auto& [other, its] : streams_) {
    const bool involvesDefault = canonical(handle) == CU_STREAM_LEGACY || other == CU_STREAM_LEGACY;
    if (involvesDefault && stream.blocks && its.blocks) join(stream.progress, its.progress);
  }
  // Streams that are gone need no more counting.
  std::erase_if(stream.progress,
                [&](const auto& entry) { return !streams_.contains(entry.first); });
  return stream.progress;
}

std::optional<Error> Streams::add(CUstream handle, const std::string& name,
                                  std::span<const Touch> touched) {
  Progress& progress = advance(handle);
  std::optional<Error> hazard;
  for (const auto& [other, its] : streams_) {
    if (other == canonical(handle)) continue;
    for (const auto& [earlier, work] : its.unfinished) {
      if (hazard || work.number <= progress[other]) continue;
      for (const Touch& touch : touched) {
        if (!(touch.writes || earlier.writes) || !touch.range.overlaps(earlier.range)) continue;
        hazard.emplace(CUDA_ERROR_LAUNCH_FAILED,
                       fmt::format("unordered streams: {} {} the memory at {:#x}\n  which {} {} on "
                                   "another stream, and nothing makes it wait",
                                   name, touch.writes ? "writes" : "reads",
                                   std::max(touch.range.first, earlier.range.first), work.name,
                                   earlier.writes ? "writes" : "reads"));
      }
    }
  }
  const uint64_t number = ++progress[canonical(handle)];
  for (const Touch& touch : touched) find(handle).unfinished[touch] = {number, name};
  return hazard;
}

Progress Streams::progressOfAll() const {
  Progress all;
  for (const auto& [handle, stream] : streams_) join(all, stream.progress);
  return all;
}

void Streams::makeStreamWait(CUstream handle, const Progress& progress) {
  join(advance(handle), progress);
}

void Streams::makeHostWait(const Progress& progress) {
  join(host_, progress);
  for (auto& [handle, stream] : streams_) {
    const uint64_t ended = host_[handle];
    std::erase_if(stream.unfinished,
                  [&](const auto& entry) { return entry.second.number <= ended; });
  }
  std::erase_if(streams_, [](const auto& entry) {
    return entry.second.isDestroyed && entry.second.unfinished.empty();
  });
  std::erase_if(host_, [&](const auto& entry) { return !streams_.contains(entry.first); });
}

bool Streams::hostHasWaitedFor(const Progress& progress) {
  return std::ranges::all_of(progress, [&](const auto& entry) {
    return !streams_.contains(entry.first) || host_[entry.first] >= entry.second;
  });
}

}  // namespace salicon::gpusim
