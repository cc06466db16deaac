// Driver calls that name and describe errors.
#include <cuda.h>

namespace {

struct ErrorText {
  CUresult code;
  const char* name;
  const char* description;
};

#define SALICON_ERROR(code, description) {code, #code, description}

/// Every code that the simulator returns.
constexpr ErrorText kErrors[] = {
    SALICON_ERROR(CUDA_SUCCESS, "no error"),
    SALICON_ERROR(CUDA_ERROR_INVALID_VALUE, "an argument is invalid"),
    SALICON_ERROR(CUDA_ERROR_OUT_OF_MEMORY, "out of memory"),
    SALICON_ERROR(CUDA_ERROR_NOT_INITIALIZED, "the driver is not initialised"),
    SALICON_ERROR(CUDA_ERROR_NO_DEVICE, "there is no device"),
    SALICON_ERROR(CUDA_ERROR_INVALID_DEVICE, "there is no such device"),
    SALICON_ERROR(CUDA_ERROR_INVALID_IMAGE, "the module image is invalid"),
    SALICON_ERROR(CUDA_ERROR_INVALID_CONTEXT, "the context is invalid"),
    SALICON_ERROR(CUDA_ERROR_NO_BINARY_FOR_GPU, "the module has no code for this device"),
    SALICON_ERROR(CUDA_ERROR_INVALID_PTX, "the PTX cannot be loaded"),
    SALICON_ERROR(CUDA_ERROR_INVALID_HANDLE, "a handle is invalid"),
    SALICON_ERROR(CUDA_ERROR_NOT_FOUND, "a name was not found"),
    SALICON_ERROR(CUDA_ERROR_ILLEGAL_ADDRESS, "a kernel made an out-of-bounds access"),
    SALICON_ERROR(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the context has been destroyed"),
    SALICON_ERROR(CUDA_ERROR_ASSERT, "an assertion in a kernel failed"),
    SALICON_ERROR(CUDA_ERROR_ILLEGAL_INSTRUCTION, "a kernel misused an instruction"),
    SALICON_ERROR(CUDA_ERROR_MISALIGNED_ADDRESS, "a kernel made a misaligned access"),
    SALICON_ERROR(CUDA_ERROR_LAUNCH_FAILED, "a kernel trapped or deadlocked, or work had a hazard"),
    SALICON_ERROR(CUDA_ERROR_NOT_SUPPORTED, "the simulator does not support this"),
    SALICON_ERROR(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the stream is being captured"),
    SALICON_ERROR(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "the capture has been spoilt"),
    SALICON_ERROR(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                  "the default stream would wait for a capture"),
    SALICON_ERROR(CUDA_ERROR_UNKNOWN, "an unknown error"),
};

CUresult textOf(CUresult code, const char* ErrorText::* field, const char** text) {
  if (!text) return CUDA_ERROR_INVALID_VALUE;
  *text = nullptr;
  for (const ErrorText& error : kErrors) {
    if (error.code == code) *text = error.*field;
  }
  return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

}  // namespace

CUresult cuGetErrorName(CUresult code, const char** text) {
  return textOf(code, &ErrorText::name, text);
}

CUresult cuGetErrorString(CUresult code, const char** text) {
  return textOf(code, &ErrorText::description, text);
}
