#include "runtime/cuda/replay.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/core/program.h"

/// A node that is switched off still costs a little, so a loop unrolls to this many at most.
enum { kMostNodesOfLoop = 2048 };

typedef struct Node {
  CUgraphNode handle;
  /// As the executable graph has them. The launch's arrays are the node's own.
  bool isEnabled;
  Launch launch;
} Node;

struct Replay {
  const Device* device;
  CUgraph graph;
  CUgraphExec executable;
  Launcher* launcher;
  /// The first node that this run has not reached.
  size_t next;
  size_t nodeCount;
  Node nodes[];
};

static int64_t maxTripCount(const SaliconEntry* entry, const SaliconLoop* loop) {
  const int64_t last = entry->symbols[loop->index].max;
  return last < kMostNodesOfLoop ? last + 1 : kMostNodesOfLoop + 1;
}

/// Adds the steps' launches to `count`, and to `nodes` unless that is null. Says whether a graph
/// can hold the steps.
static bool unroll(const SaliconEntry* entry, SaliconSteps steps, Node* nodes, size_t* count) {
  for (const SaliconStep* step = steps.items; step != steps.items + steps.count; ++step) {
    if (step->kind == kSaliconIf && !unroll(entry, step->branch.body, nodes, count)) return false;
    if (step->kind == kSaliconLaunch) {
      if (nodes) nodes[*count].launch.step = &step->launch;
      ++*count;
    }
    if (step->kind != kSaliconLoop) continue;
    const size_t limit = *count + kMostNodesOfLoop;
    for (int64_t iteration = 0; iteration < maxTripCount(entry, &step->loop); ++iteration) {
      if (!unroll(entry, step->loop.body, nodes, count) || *count > limit) return false;
    }
  }
  return true;
}

/// The node starts with null pointers and no task. Every run sets it or switches it off.
static CUresult addNode(Replay* replay, Node* node) {
  Launch* launch = &node->launch;
  launch->arguments = (void**)calloc(launch->step->argumentCount + 1, sizeof(void*));
  launch->dimensions = calloc(launch->step->dimensions.count + 1, sizeof(int64_t));
  if (!launch->arguments || !launch->dimensions) return CUDA_ERROR_OUT_OF_MEMORY;
  node->isEnabled = true;

  CUDA_KERNEL_NODE_PARAMS kernel;
  TRY_DRIVER(describeLaunch(replay->launcher, launch, &kernel));
  const bool isFirst = node == replay->nodes;
  return replay->device->driver.cuGraphAddKernelNode(
      &node->handle, replay->graph, isFirst ? NULL : &node[-1].handle, isFirst ? 0 : 1, &kernel);
}

CUresult replayCreate(const Device* device, Launcher* launcher, const SaliconEntry* entry,
                      CUstream stream, Replay** result) {
  *result = NULL;
  size_t count = 0;
  if (waitsForData(entry->steps)) return CUDA_SUCCESS;
  if (!unroll(entry, entry->steps, NULL, &count) || count == 0) return CUDA_SUCCESS;
  Replay* replay = calloc(1, sizeof(Replay) + count * sizeof(Node));
  if (!replay) return CUDA_ERROR_OUT_OF_MEMORY;
  *result = replay;
  replay->device = device;
  replay->launcher = launcher;
  unroll(entry, entry->steps, replay->nodes, &replay->nodeCount);

  const Driver* driver = &device->driver;
  TRY_DRIVER(driver->cuGraphCreate(&replay->graph, 0));
  for (size_t index = 0; index < count; ++index) TRY_DRIVER(addNode(replay, &replay->nodes[index]));
  TRY_DRIVER(driver->cuGraphInstantiate(&replay->executable, replay->graph, 0));
  // Otherwise the first run would do this, and might find no memory for it.
  TRY_DRIVER(driver->cuGraphUpload(replay->executable, stream));
  return driver->cuStreamSynchronize(stream);
}

void replayDestroy(Replay* replay) {
  const Driver* driver = &replay->device->driver;
  if (replay->executable) driver->cuGraphExecDestroy(replay->executable);
  if (replay->graph) driver->cuGraphDestroy(replay->graph);
  for (size_t index = 0; index < replay->nodeCount; ++index) {
    free((void*)replay->nodes[index].launch.arguments);
    free(replay->nodes[index].launch.dimensions);
  }
  free(replay);
}

/// Moves on by one node.
static CUresult pass(Replay* replay, bool isEnabled) {
  Node* node = &replay->nodes[replay->next++];
  if (node->isEnabled == isEnabled) return CUDA_SUCCESS;
  TRY_DRIVER(
      replay->device->driver.cuGraphNodeSetEnabled(replay->executable, node->handle, isEnabled));
  node->isEnabled = isEnabled;
  return CUDA_SUCCESS;
}

void replayStart(Replay* replay) { replay->next = 0; }

CUresult replayAdd(Replay* replay, const Launch* launch) {
  // A run's launches are the chain with some left out, so the first match always leaves enough.
  while (replay->nodes[replay->next].launch.step != launch->step) TRY_DRIVER(pass(replay, false));
  Node* node = &replay->nodes[replay->next];
  TRY_DRIVER(pass(replay, true));

  Launch* held = &node->launch;
  const size_t argumentBytes = launch->step->argumentCount * sizeof(void*);
  const size_t dimensionBytes = launch->step->dimensions.count * sizeof(int64_t);
  if (held->tasks == launch->tasks &&
      memcmp((void*)held->arguments, (void*)launch->arguments, argumentBytes) == 0 &&
      memcmp(held->dimensions, launch->dimensions, dimensionBytes) == 0) {
    return CUDA_SUCCESS;
  }
  // The driver copies the values, and launches that are already enqueued keep their old ones.
  CUDA_KERNEL_NODE_PARAMS kernel;
  TRY_DRIVER(describeLaunch(replay->launcher, launch, &kernel));
  TRY_DRIVER(replay->device->driver.cuGraphExecKernelNodeSetParams(replay->executable, node->handle,
                                                                   &kernel));
  held->tasks = launch->tasks;
  memcpy((void*)held->arguments, (void*)launch->arguments, argumentBytes);
  memcpy(held->dimensions, launch->dimensions, dimensionBytes);
  return CUDA_SUCCESS;
}

CUresult replayFinish(Replay* replay, CUstream stream) {
  if (replay->next == 0) return CUDA_SUCCESS;
  while (replay->next < replay->nodeCount) TRY_DRIVER(pass(replay, false));
  return replay->device->driver.cuGraphLaunch(replay->executable, stream);
}
