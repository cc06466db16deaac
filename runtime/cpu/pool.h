#pragma once

#include "runtime/core/tables.h"

/// Threads that stay alive between kernels. The thread that calls `poolRun` is one of them.
typedef struct Pool Pool;

/// The processors that this thread may run on, and that a container's quota can keep busy.
int usableProcessors(void);

/// Null if the system has no room for that many threads, each with `scratchBytes` for its kernels.
Pool* poolCreate(int threads, size_t scratchBytes);
void poolDestroy(Pool* pool);

/// Calls the kernel on disjoint runs that cover the tasks, and returns when all have ended.
void poolRun(Pool* pool, SaliconCpuKernel* kernel, void* const* arguments,
             const int64_t* dimensions, int64_t tasks);
