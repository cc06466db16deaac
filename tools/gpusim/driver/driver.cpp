#include "tools/gpusim/driver/driver.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <mutex>
#include <new>

namespace salicon::gpusim {
namespace {

void check(Needs needs, const Driver& driver) {
  if (needs >= Needs::Parent && driver.initialGpu && driver.process != getpid()) {
    fail(CUDA_ERROR_NOT_INITIALIZED, "this process was forked from one that had called cuInit");
  }
  if (needs >= Needs::Init && !driver.initialGpu) {
    fail(CUDA_ERROR_NOT_INITIALIZED, "cuInit has not been called");
  }
  if (needs < Needs::Context) return;
  if (caller().contexts.empty()) {
    fail(CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
  }
  if (driver.retainCount == 0) {
    fail(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the current context has been released");
  }
}

void injectFailure(std::string_view name, std::optional<Injection>& injection) {
  if (!injection) return;
  const bool matches = injection->function.empty() || injection->function == name ||
                       injection->function == name.substr(0, name.rfind("_v"));
  if (!matches || injection->callsToSpare-- > 0) return;
  const CUresult code = injection->code;
  injection.reset();
  fail(code, "a failure was injected");
}

CUresult report(const char* name, CUresult code, const char* message) {
  caller().lastError = fmt::format("{}: {}", name, message);
  std::fprintf(stderr, "gpusim: %s\n", caller().lastError.c_str());
  return code;
}

}  // namespace

const Gpu& Driver::gpu() const {
  return caller().gpuOfLibrary ? *caller().gpuOfLibrary : *initialGpu;
}

bool Driver::findsHazards() const {
  const bool isPartial =
      profile && (profile->options.skipsData || profile->options.clusterStride > 1);
  return hazards != HazardPolicy::Ignore && !isPartial;
}

void Driver::submit(CUstream stream, CUgraphNodeType type, Work work) {
  checkStream(stream);
  const auto capture = captures.find(stream);
  if (capture == captures.end()) return work(*this, stream);
  capture->second.nodes.push_back({newHandle<CUgraphNode>(), type, std::move(work)});
}

bool Driver::dependsOnCapture(CUstream stream, CUstream captured) {
  return (stream == nullptr || stream == CU_STREAM_LEGACY) && streams.blocks(captured);
}

void Driver::checkStream(CUstream stream) {
  streams.check(stream);
  for (auto& [captured, capture] : captures) {
    if (!dependsOnCapture(stream, captured)) continue;
    capture.isInvalid = true;
    fail(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
         "the default stream is used while a blocking stream is being captured");
  }
}

void Driver::checkNotCaptured(CUstream stream) {
  checkStream(stream);
  if (!captures.contains(stream)) return;
  captures.at(stream).isInvalid = true;
  fail(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the stream is being captured");
}

void Driver::checkSafeDuringCaptures() {
  const CUstreamCaptureMode mode = caller().captureMode;
  if (mode == CU_STREAM_CAPTURE_MODE_RELAXED) return;
  for (auto& [stream, capture] : captures) {
    const bool forbids = capture.owner == &caller()
                             ? capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED
                             : capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
                                   mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
    if (!forbids) continue;
    capture.isInvalid = true;
    fail(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
         "a stream is being captured, and this thread's capture mode forbids the call");
  }
}

void Driver::waitOnHost(const Progress& progress) {
  ++activity.hostWaits;
  streams.makeHostWait(progress);
  const auto hasLanded = [&](const Arrival& each) { return streams.hostHasWaitedFor(each.after); };
  for (const Arrival& arrival : arrivals) {
    if (hasLanded(arrival)) std::ranges::copy(arrival.bytes, arrival.to);
  }
  std::erase_if(arrivals, hasLanded);
}

void Driver::account(CUstream stream, const std::string& name, std::span<const Touch> touched,
                     std::optional<Error> hazard, uint64_t& count) {
  if (!findsHazards()) return;
  if (std::optional<Error> race = streams.add(stream, name, touched)) hazard = std::move(race);
  if (!hazard) return;
  ++count;
  if (hazards == HazardPolicy::Fail) throw Error(*hazard);
  if (count == 1) std::fprintf(stderr, "gpusim: hazard: %s\n", hazard->what());
}

// A program may call the driver from its own destructors. So the Driver is never destroyed, and a
// Caller only after its thread's `thread_local` objects, and never on the thread that calls exit.

Caller& caller() {
  static const pthread_key_t kKey = [] {
    pthread_key_t key = 0;
    pthread_key_create(&key, [](void* state) { delete static_cast<Caller*>(state); });
    return key;
  }();
  if (!pthread_getspecific(kKey)) pthread_setspecific(kKey, new Caller);
  return *static_cast<Caller*>(pthread_getspecific(kKey));
}

CUresult driverCall(const char* name, Needs needs, const std::function<void(Driver&)>& body) {
  static auto* const kDriver = new Driver;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  try {
    if (needs != Needs::Tool) {
      ++kDriver->activity.calls;
      injectFailure(name, kDriver->injection);
    }
    check(needs, *kDriver);
    body(*kDriver);
    return CUDA_SUCCESS;
  } catch (const Error& error) {
    return report(name, error.code, error.what());
  } catch (const std::bad_alloc&) {
    return report(name, CUDA_ERROR_OUT_OF_MEMORY, "the host is out of memory");
  } catch (const std::exception& error) {
    return report(name, CUDA_ERROR_UNKNOWN, error.what());
  }
}

}  // namespace salicon::gpusim
