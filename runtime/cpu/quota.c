// A container's limit on processor time does not show in its affinity. Threads beyond the limit use
// up each period's share early, and then all of them stall until the next.
#include "runtime/cpu/quota.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kLineBytes = 2048 };

static FILE* openIn(const char* folder, const char* name) {
  char path[3 * kLineBytes];
  snprintf(path, sizeof path, "%s/%s", folder, name);
  return fopen(path, "re");
}

/// The number that is word 0 or 1 of a file, or 0 if there is none, as in "max".
static long long readNumber(const char* folder, const char* name, int word) {
  FILE* file = openIn(folder, name);
  if (!file) return 0;
  char words[2][32] = {"", ""};
  const int count = fscanf(file, "%31s %31s", words[0], words[1]);
  fclose(file);
  return word < count ? strtoll(words[word], NULL, 10) : 0;
}

static int quotaOfGroup(const char* folder, bool isUnified) {
  const long long time = readNumber(folder, isUnified ? "cpu.max" : "cpu.cfs_quota_us", 0);
  const long long period =
      isUnified ? readNumber(folder, "cpu.max", 1) : readNumber(folder, "cpu.cfs_period_us", 0);
  if (time <= 0 || period <= 0 || time / period >= INT_MAX) return INT_MAX;
  return (int)(time / period) + (time % period != 0);
}

static bool listsCpu(const char* list) {
  char enclosed[kLineBytes + 2];
  snprintf(enclosed, sizeof enclosed, ",%s,", list);
  return strstr(enclosed, ",cpu,") != NULL;
}

/// The process's group in the unified hierarchy, or in the older one that has the CPU controller.
/// Each line of the file is "NUMBER:CONTROLLERS:GROUP".
static bool findGroup(const char* process, bool isUnified, char group[kLineBytes]) {
  FILE* file = openIn(process, "cgroup");
  if (!file) return false;
  bool isFound = false;
  for (char line[kLineBytes]; !isFound && fgets(line, sizeof line, file);) {
    char* rest = line;
    strsep(&rest, ":");
    const char* controllers = strsep(&rest, ":");
    isFound = rest && (isUnified ? *controllers == '\0' : listsCpu(controllers));
    if (isFound) snprintf(group, kLineBytes, "%s", strsep(&rest, "\n"));
  }
  fclose(file);
  return isFound;
}

/// The tightest limit of the process's group and those above it that a line of mountinfo shows.
static int quotaUnderMount(const char* process, const char* line) {
  char root[kLineBytes];
  char folder[2 * kLineBytes];
  char type[kLineBytes];
  char options[kLineBytes];
  const char* tail = strstr(line, " - cgroup");
  if (!tail || sscanf(line, "%*s %*s %*s %2047s %2047s", root, folder) != 2 ||
      sscanf(tail, " - %2047s %*s %2047s", type, options) != 2) {
    return INT_MAX;
  }
  const bool isUnified = strcmp(type, "cgroup2") == 0;
  char group[kLineBytes];
  if (!(isUnified || listsCpu(options)) || !findGroup(process, isUnified, group)) return INT_MAX;

  // A container may have mounted only its own part of the hierarchy.
  const size_t mounted = strlen(folder);
  const size_t hidden = strcmp(root, "/") == 0 ? 0 : strlen(root);
  if (strncmp(group, root, hidden) == 0 && group[hidden] == '/') {
    snprintf(folder + mounted, sizeof folder - mounted, "%s", group + hidden);
  }
  for (int least = INT_MAX;; *strrchr(folder, '/') = '\0') {
    const int quota = quotaOfGroup(folder, isUnified);
    if (quota < least) least = quota;
    if (strlen(folder) <= mounted) return least;
  }
}

int processorQuota(const char* process) {
  int least = INT_MAX;
  FILE* mounts = openIn(process, "mountinfo");
  if (!mounts) return least;
  for (char line[kLineBytes]; fgets(line, sizeof line, mounts);) {
    const int quota = quotaUnderMount(process, line);
    if (quota < least) least = quota;
  }
  fclose(mounts);
  return least;
}
