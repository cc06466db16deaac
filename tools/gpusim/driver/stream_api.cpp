// Driver calls about streams and events.
#include "tools/gpusim/driver/driver.h"

using namespace salicon::gpusim;

CUresult cuStreamCreate(CUstream* stream, unsigned int flags) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    required(stream) = driver.newHandle<CUstream>();
    driver.streams.create(*stream, (flags & CU_STREAM_NON_BLOCKING) == 0);
  });
}

CUresult cuStreamDestroy(CUstream stream) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    driver.streams.destroy(stream);
    driver.captures.erase(stream);
  });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    driver.checkNotCaptured(stream);
    driver.checkSafeDuringCaptures();
    driver.waitOnHost(driver.streams.progressOf(stream));
  });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned int /*flags*/) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    driver.checkNotCaptured(stream);
    driver.streams.makeStreamWait(stream, lookUp(driver.events, event, "event"));
  });
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* data) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    if (!function) fail(CUDA_ERROR_INVALID_VALUE, "the function is null");
    driver.submit(stream, CU_GRAPH_NODE_TYPE_HOST, [=](Driver&, CUstream) { function(data); });
  });
}

CUresult cuEventCreate(CUevent* event, unsigned int /*flags*/) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    required(event) = driver.newHandle<CUevent>();
    driver.events[*event];
  });
}

CUresult cuEventDestroy(CUevent event) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    lookUp(driver.events, event, "event");
    driver.events.erase(event);
  });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    driver.checkNotCaptured(stream);
    lookUp(driver.events, event, "event") = driver.streams.progressOf(stream);
  });
}

CUresult cuEventSynchronize(CUevent event) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    driver.waitOnHost(lookUp(driver.events, event, "event"));
  });
}
