#include "runtime/core/weights.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/core/functions.h"
#include "runtime/core/status.h"
#include "runtime/core/weights_file.h"

/// Where the file beside the library is. Empty if that is not known.
static char besideLibrary[PATH_MAX + NAME_MAX];

/// The loader's name for the library may be relative, or a link, and holds only while it loads.
__attribute__((constructor)) static void locateWeights(void) {
  const char* name = saliconInfo()->weights_file;
  Dl_info library;
  if (name && dladdr(saliconInfo(), &library) && realpath(library.dli_fname, besideLibrary)) {
    memcpy(strrchr(besideLibrary, '/') + 1, name, strnlen(name, NAME_MAX) + 1);
  } else {
    besideLibrary[0] = '\0';
  }
}

static salicon_status refuseFile(const char* path, const char* fault, salicon_message* why) {
  return fail(why, SALICON_INVALID_WEIGHTS,
              "cannot use the weights in %s: %s\n  try: the %s that was written with this library",
              path, fault, saliconInfo()->weights_file);
}

static salicon_status mapFile(int file, const char* path, Weights* weights, salicon_message* why) {
  struct stat status;
  if (fstat(file, &status) != 0) return refuseFile(path, strerror(errno), why);
  if (!S_ISREG(status.st_mode)) return refuseFile(path, "it is not a regular file", why);
  if (status.st_size < (off_t)sizeof(SaliconWeightsHeader)) {
    return refuseFile(path, "it is cut short", why);
  }
  void* mapping = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
  if (mapping == MAP_FAILED) {
    return errno == ENOMEM ? outOfHostMemory(why) : refuseFile(path, strerror(errno), why);
  }
  weights->mapping = mapping;
  weights->mappedBytes = (size_t)status.st_size;
  return SALICON_OK;
}

/// What is wrong with the mapped file, or null.
static const char* faultOf(const SaliconPlan* plan, const Weights* weights) {
  const SaliconWeightsHeader* header = weights->mapping;
  const uint64_t bytes = plan->storedWeightsBytes + plan->initialBytes;
  if (memcmp(header->magic, SALICON_WEIGHTS_MAGIC, sizeof header->magic) != 0) {
    return "it is not a file of weights";
  }
  if (header->version != kSaliconWeightsVersion && header->version != kSaliconReplaceableVersion) {
    return "it is from another version of saliconc";
  }
  if (header->bytes != bytes || header->recipesDigest != plan->recipesDigest ||
      (!plan->recipesDigest && header->checksum != plan->weightsChecksum)) {
    return "they are another library's";
  }
  if (weights->mappedBytes < kSaliconWeightsOffset + bytes) return "it is cut short";
  const char* contents = (const char*)weights->mapping + kSaliconWeightsOffset;
  return saliconChecksum(contents, bytes) == header->checksum ? NULL : "it is damaged";
}

salicon_status weightsOpen(const SaliconPlan* plan, const salicon_options* options,
                           Weights* weights, salicon_message* why) {
  weights->modelDigest = plan->modelDigest;
  if (!plan->info.weights_file) {
    weights->data = plan->weights;
    if (!options->weights_path) return SALICON_OK;
    return fail(why, SALICON_INVALID_ARGUMENT,
                "a file of weights is given, but this library holds its own");
  }
  const char* path = options->weights_path ? options->weights_path : besideLibrary;
  if (!options->weights_path && !*path) {
    return fail(why, SALICON_INVALID_WEIGHTS,
                "the library's folder is not known\n  try: give the path of %s",
                plan->info.weights_file);
  }
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return refuseFile(path, strerror(errno), why);
  const salicon_status status = mapFile(file, path, weights, why);
  close(file);
  TRY(status);

  const char* fault = faultOf(plan, weights);
  if (fault) return refuseFile(path, fault, why);
  weights->data = (const unsigned char*)weights->mapping + kSaliconWeightsOffset;
  const SaliconWeightsHeader* header = weights->mapping;
  if (header->checksum != plan->weightsChecksum) weights->modelDigest = header->checksum;
  return SALICON_OK;
}

void weightsClose(Weights* weights) {
  if (weights->mapping) munmap(weights->mapping, weights->mappedBytes);
  *weights = (Weights){.modelDigest = weights->modelDigest};
}
