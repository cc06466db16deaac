#pragma once

/// The processors' worth of time that this process's control groups allow, rounded up, or INT_MAX
/// if they set no limit. `process` is its folder under /proc.
int processorQuota(const char* process);
