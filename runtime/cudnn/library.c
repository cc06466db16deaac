#include "runtime/cudnn/library.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "runtime/core/status.h"

#define QUOTE(text) #text
#define NAME_WITH_VERSION(name, major) name ".so." QUOTE(major)

enum { kLoadingFlags = RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE };

/// libcudnn only passes calls on to libcudnn_graph, and aborts the process if it cannot load that.
/// It looks in its own folder too.
static bool loadGraphLibrary(const void* function) {
  const char* name = NAME_WITH_VERSION("libcudnn_graph", CUDNN_MAJOR);
  void* library = NULL;
  Dl_info front;
  if (dladdr(function, &front) && strrchr(front.dli_fname, '/')) {
    char path[PATH_MAX];
    const int folder = (int)(strrchr(front.dli_fname, '/') - front.dli_fname);
    snprintf(path, sizeof path, "%.*s/%s", folder, front.dli_fname, name);
    library = dlopen(path, kLoadingFlags);
  }
  if (!library) library = dlopen(name, kLoadingFlags);
  if (library) dlclose(library);
  return library != NULL;
}

/// NVIDIA advises that the first cudnnCreate of a process end before any other starts.
static cudnnStatus_t createHandle(const Cudnn* cudnn, cudnnHandle_t* handle) {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&mutex);
  const cudnnStatus_t status = cudnn->cudnnCreate(handle);
  pthread_mutex_unlock(&mutex);
  return status;
}

salicon_status libraryOpen(Cudnn* cudnn, salicon_message* why) {
  void* library = dlopen(NAME_WITH_VERSION("libcudnn", CUDNN_MAJOR), kLoadingFlags);
  if (!library) return fail(why, SALICON_UNSUPPORTED, "cuDNN is absent: %s", dlerror());
  const char* missing = NULL;
#define LOAD(function)                                                      \
  cudnn->function = (__typeof__(cudnn->function))dlsym(library, #function); \
  if (!cudnn->function) missing = #function;
  SALICON_CUDNN_FUNCTIONS(LOAD)
#undef LOAD
  dlclose(library);
  if (missing) return fail(why, SALICON_UNSUPPORTED, "cuDNN does not have %s", missing);
  if (!loadGraphLibrary((const void*)cudnn->cudnnCreate)) {
    return fail(why, SALICON_UNSUPPORTED, "cuDNN is incomplete: %s", dlerror());
  }

  cudnnHandle_t handle = NULL;
  const cudnnStatus_t status = createHandle(cudnn, &handle);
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
