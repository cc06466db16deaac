#include "runtime/cudnn/library.h"

#include <dlfcn.h>

#include "runtime/status.h"

#define QUOTE(text) #text
#define NAME_WITH_VERSION(major) "libcudnn.so." QUOTE(major)

salicon_status libraryOpen(Cudnn* cudnn, salicon_message* why) {
  void* library = dlopen(NAME_WITH_VERSION(CUDNN_MAJOR), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (!library) return fail(why, SALICON_UNSUPPORTED, "cuDNN is absent: %s", dlerror());
  const char* missing = NULL;
#define LOAD(function)                                                      \
  cudnn->function = (__typeof__(cudnn->function))dlsym(library, #function); \
  if (!cudnn->function) missing = #function;
  SALICON_CUDNN_FUNCTIONS(LOAD)
#undef LOAD
  dlclose(library);
  if (missing) return fail(why, SALICON_UNSUPPORTED, "cuDNN does not have %s", missing);

  cudnnHandle_t handle = NULL;
  const cudnnStatus_t status = cudnn->cudnnCreate(&handle);
  if (status != CUDNN_STATUS_SUCCESS) {
    return fail(why, SALICON_UNSUPPORTED, "cuDNN did not start: %s",
                cudnn->cudnnGetErrorString(status));
  }
  cudnn->handle = handle;
  return SALICON_OK;
}

void libraryClose(Cudnn* cudnn) {
  if (cudnn->handle) cudnn->cudnnDestroy(cudnn->handle);
}
