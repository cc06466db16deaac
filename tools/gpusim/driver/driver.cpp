#include "tools/gpusim/driver/driver.h"

#include <cstdio>
#include <mutex>
#include <new>

namespace salicon::gpusim {
namespace {

void check(Needs needs, const Driver& driver) {
  if (needs >= Needs::Init && !driver.gpu) {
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

CUresult report(const char* name, CUresult code, const char* message) {
  caller().lastError = fmt::format("{}: {}", name, message);
  std::fprintf(stderr, "gpusim: %s\n", caller().lastError.c_str());
  return code;
}

}  // namespace

void Driver::checkStream(CUstream stream) const {
  if (stream == nullptr || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD) return;
  if (!streams.contains(stream)) fail(CUDA_ERROR_INVALID_HANDLE, "there is no such stream");
}

// Neither of these objects is ever destroyed, for a program may call the driver from its own
// destructors as it exits.

Caller& caller() {
  static thread_local auto* const kCaller = new Caller;
  return *kCaller;
}

CUresult driverCall(const char* name, Needs needs, const std::function<void(Driver&)>& body) {
  static auto* const kDriver = new Driver;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  try {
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
