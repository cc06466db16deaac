// Streams and events. All work is done by the time that its call returns, so these only check
// their handles.
#include "tools/gpusim/driver/driver.h"

using namespace salicon::gpusim;

namespace {

template <typename Handle>
void create(Driver& driver, std::set<Handle>& handles, Handle* handle) {
  required(handle) = reinterpret_cast<Handle>(++driver.lastHandle);
  handles.insert(*handle);
}

void checkEvent(const Driver& driver, CUevent event) {
  if (!driver.events.contains(event)) fail(CUDA_ERROR_INVALID_HANDLE, "there is no such event");
}

}  // namespace

CUresult cuStreamCreate(CUstream* stream, unsigned int /*flags*/) {
  return driverCall(__func__, Needs::Context,
                    [&](Driver& driver) { create(driver, driver.streams, stream); });
}

CUresult cuStreamDestroy(CUstream stream) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    if (driver.streams.erase(stream) == 0)
      fail(CUDA_ERROR_INVALID_HANDLE, "there is no such stream");
  });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) { driver.checkStream(stream); });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned int /*flags*/) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    driver.checkStream(stream);
    checkEvent(driver, event);
  });
}

CUresult cuEventCreate(CUevent* event, unsigned int /*flags*/) {
  return driverCall(__func__, Needs::Context,
                    [&](Driver& driver) { create(driver, driver.events, event); });
}

CUresult cuEventDestroy(CUevent event) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    checkEvent(driver, event);
    driver.events.erase(event);
  });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    driver.checkStream(stream);
    checkEvent(driver, event);
  });
}

CUresult cuEventSynchronize(CUevent event) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) { checkEvent(driver, event); });
}
