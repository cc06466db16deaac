// A mapping fills whole pages, so ASan would let a reader go past the end of a mapped file. The
// linker sends the readers' calls here, where the rest of the last page is poisoned.
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <unistd.h>

namespace {

size_t restOfPage(size_t size) { return -size % static_cast<size_t>(getpagesize()); }

}  // namespace

extern "C" {

decltype(mmap) __real_mmap;
decltype(munmap) __real_munmap;

void* __wrap_mmap(void* hint, size_t size, int protection, int flags, int file, off_t offset) {
  auto* start = static_cast<char*>(__real_mmap(hint, size, protection, flags, file, offset));
  if (start != MAP_FAILED) ASAN_POISON_MEMORY_REGION(start + size, restOfPage(size));
  return start;
}

int __wrap_munmap(void* start, size_t size) {
  ASAN_UNPOISON_MEMORY_REGION(start, size + restOfPage(size));
  return __real_munmap(start, size);
}
}
