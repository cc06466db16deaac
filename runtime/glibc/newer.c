// The functions that the headers of a newer glibc call, and that glibc 2.28 lacks. Each shared
// library has its own hidden copy. Those headers are not included, since they rename these names.
#include <linux/fcntl.h>
#include <stdarg.h>
#include <sys/syscall.h>

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming,
// misc-use-internal-linkage)
long syscall(long number, ...);
int __isoc99_vsscanf(const char* text, const char* format, va_list places);
int __isoc99_vfscanf(void* file, const char* format, va_list places);

// Before 2.33 these were inline. On our processors the kernel's struct is glibc's.

int fstat(int file, void* status) { return (int)syscall(SYS_fstat, file, status); }

int stat(const char* path, void* status) {
  return (int)syscall(SYS_newfstatat, AT_FDCWD, path, status, 0);
}

int lstat(const char* path, void* status) {
  return (int)syscall(SYS_newfstatat, AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}

// From 2.38 on these stand for the usual ones. They differ only in taking the prefix "0b".

#define AS_BEFORE_C23(type, name)                    \
  type name(const char* text, char** end, int base); \
  type __isoc23_##name(const char* text, char** end, int base) { return name(text, end, base); }

AS_BEFORE_C23(long, strtol)
AS_BEFORE_C23(long long, strtoll)
AS_BEFORE_C23(unsigned long, strtoul)
AS_BEFORE_C23(unsigned long long, strtoull)

int __isoc23_sscanf(const char* text, const char* format, ...) {
  va_list places;
  va_start(places, format);
  const int count = __isoc99_vsscanf(text, format, places);
  va_end(places);
  return count;
}

int __isoc23_fscanf(void* file, const char* format, ...) {
  va_list places;
  va_start(places, format);
  const int count = __isoc99_vfscanf(file, format, places);
  va_end(places);
  return count;
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming, misc-use-internal-linkage)
