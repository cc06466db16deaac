#include "runtime/checkpoint/replacement.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/core/clock.h"

enum { kMostLinks = 40 };

static bool failWith(int code) {
  errno = code;
  return false;
}

/// Judges what `snprintf` returned for a path.
static bool fits(int length) { return length < PATH_MAX || failWith(ENAMETOOLONG); }

/// Up to and with the last slash.
static size_t folderLength(const char* path) {
  const char* slash = strrchr(path, '/');
  return slash ? (size_t)(slash - path) + 1 : 0;
}

static int openFolderOf(const char* path, int flags, mode_t mode) {
  char folder[PATH_MAX + 1];
  snprintf(folder, sizeof folder, "%.*s.", (int)folderLength(path), path);
  return open(folder, flags | O_CLOEXEC, mode);
}

/// `realpath` would refuse a link to a file that is yet to be made.
static bool followLinks(char* path) {
  for (int count = 0; count < kMostLinks; ++count) {
    char target[PATH_MAX];
    const ssize_t length = readlink(path, target, sizeof target);
    if (length < 0) return errno == EINVAL || errno == ENOENT;
    const size_t kept = target[0] == '/' ? 0 : folderLength(path);
    if (kept + (size_t)length >= PATH_MAX) return failWith(ENAMETOOLONG);
    memcpy(path + kept, target, (size_t)length);
    path[kept + (size_t)length] = '\0';
  }
  return failWith(ELOOP);
}

static int closeKeepingErrno(int file) {
  const int cause = errno;
  close(file);
  errno = cause;
  return -1;
}

/// Writers of one destination take turns at one name, so each takes over what a killed one left.
static int openNamed(Replacement* replacement, mode_t mode) {
  char* name = replacement->staged;
  if (!fits(snprintf(name, PATH_MAX, "%s.partial", replacement->destination))) return -1;
  for (;;) {
    const int file = open(name, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, mode);
    if (file < 0) return -1;
    struct stat held;
    struct stat named;
    if (flock(file, LOCK_EX) != 0 || fstat(file, &held) != 0) return closeKeepingErrno(file);
    // The writer that had the lock has renamed or removed the file.
    if (lstat(name, &named) == 0 && named.st_ino == held.st_ino) {
      return ftruncate(file, 0) == 0 ? file : closeKeepingErrno(file);
    }
    close(file);
  }
}

/// A file with no name goes with the process, however that ends. NFS has no such files.
static int openStaged(Replacement* replacement, mode_t mode) {
  if (access("/proc/self/fd", X_OK) != 0) return openNamed(replacement, mode);
  const int file = openFolderOf(replacement->destination, O_TMPFILE | O_WRONLY, mode);
  return file < 0 && errno == EOPNOTSUPP ? openNamed(replacement, mode) : file;
}

static bool copyPermissions(int file, const struct stat* old) {
  mode_t mode = old->st_mode & (S_IRWXU | S_IRWXG | S_IRWXO);
  // Only root may give a file away. What the old group could do must not pass to another.
  if (fchown(file, old->st_uid, old->st_gid) != 0 && fchown(file, (uid_t)-1, old->st_gid) != 0) {
    mode &= ~(mode_t)S_IRWXG;
  }
  // A file system that has no permissions, such as FAT, refuses to change them.
  return fchmod(file, mode) == 0 || errno == EPERM || errno == EOPNOTSUPP;
}

bool replacementOpen(Replacement* replacement, const char* path) {
  replacement->staged[0] = '\0';
  if (!fits(snprintf(replacement->destination, PATH_MAX, "%s", path))) return false;
  if (!followLinks(replacement->destination)) return false;
  struct stat old;
  const bool exists = stat(path, &old) == 0;
  // Renaming would replace a device such as /dev/null.
  if (exists && !S_ISREG(old.st_mode)) return failWith(S_ISDIR(old.st_mode) ? EISDIR : ENOTSUP);

  const int file = openStaged(replacement, exists ? S_IRUSR | S_IWUSR : DEFFILEMODE);
  if (file < 0) return false;
  replacement->file = !exists || copyPermissions(file, &old) ? fdopen(file, "wb") : NULL;
  if (replacement->file) return true;
  const int cause = errno;
  if (replacement->staged[0]) unlink(replacement->staged);
  close(file);
  return failWith(cause);
}

/// A link cannot replace a file, so the finished file has a name of its own for an instant.
static bool giveName(Replacement* replacement) {
  char self[32];
  snprintf(self, sizeof self, "/proc/self/fd/%d", fileno(replacement->file));
  const char* path = replacement->destination;
  if (fits(snprintf(replacement->staged, PATH_MAX, "%.*s.salicon-%d-%" PRId64,
                    (int)folderLength(path), path, (int)getpid(), nanosecondsNow())) &&
      linkat(AT_FDCWD, self, AT_FDCWD, replacement->staged, AT_SYMLINK_FOLLOW) == 0) {
    return true;
  }
  replacement->staged[0] = '\0';
  return false;
}

bool replacementCommit(Replacement* replacement) {
  if (fflush(replacement->file) != 0 || fsync(fileno(replacement->file)) != 0) return false;
  if (!replacement->staged[0] && !giveName(replacement)) return false;
  if (rename(replacement->staged, replacement->destination) != 0) return false;
  replacement->staged[0] = '\0';
  // This makes the renaming outlast a loss of power, where the file system can.
  const int folder = openFolderOf(replacement->destination, O_RDONLY | O_DIRECTORY, 0);
  if (folder >= 0) {
    fsync(folder);
    close(folder);
  }
  return true;
}

void replacementClose(Replacement* replacement) {
  if (replacement->staged[0]) unlink(replacement->staged);
  fclose(replacement->file);
}
