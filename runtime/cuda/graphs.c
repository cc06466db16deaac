#include "runtime/cuda/graphs.h"

#include <stdlib.h>
#include <string.h>

typedef struct Builder {
  const Device* device;
  Launcher* launcher;
  Captures* captures;
  Graphs* graphs;
  /// Whether it may use conditional nodes, child graphs and programmatic edges, and whether it has.
  bool mayUseExtensions;
  bool usesExtensions;
} Builder;

/// Where the next node goes: after the link `previous`, if it has one.
typedef struct Tail {
  CUgraph graph;
  const Link* previous;
  CUgraphNode* dependency;
  size_t dependencyCount;
} Tail;

static CUresult addLinks(Builder* builder, CUgraph graph, size_t first, size_t end);

#if CUDA_VERSION >= 12030

static CUresult addOverlappingKernel(Builder* builder, Tail tail, Node* node,
                                     const CUDA_KERNEL_NODE_PARAMS* kernel) {
  CUgraphNodeParams parameters;
  memset(&parameters, 0, sizeof parameters);
  parameters.type = CU_GRAPH_NODE_TYPE_KERNEL;
  _Static_assert(sizeof parameters.kernel == sizeof *kernel, "both have the same fields");
  memcpy(&parameters.kernel, kernel, sizeof *kernel);
  const CUgraphEdgeData edge = {.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                                .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
  builder->usesExtensions = true;
  return builder->device->driver.cuGraphAddNode_v2(&node->handle, tail.graph, tail.dependency,
                                                   &edge, 1, &parameters);
}

/// Its condition is false in each launch of the graph until a decision sets it.
static CUresult addConditional(Builder* builder, Tail tail, size_t index) {
  const Device* device = builder->device;
  const Link* link = &builder->graphs->chain.links[index];
  Node* nodes = builder->graphs->nodes;
  builder->usesExtensions = true;
  CUgraphNodeParams parameters;
  memset(&parameters, 0, sizeof parameters);
  parameters.type = CU_GRAPH_NODE_TYPE_CONDITIONAL;
  CUDA_CONDITIONAL_NODE_PARAMS* conditional = &parameters.conditional;
  conditional->type = link->kind == kIfLink ? CU_GRAPH_COND_TYPE_IF : CU_GRAPH_COND_TYPE_WHILE;
  conditional->size = 1;
  conditional->ctx = device->context;
  TRY_DRIVER(device->driver.cuGraphConditionalHandleCreate(
      &conditional->handle, tail.graph, device->context, 0, CU_GRAPH_COND_ASSIGN_DEFAULT));
  nodes[link->control].conditions.exists[link->arm] = true;
  nodes[link->control].conditions.handles[link->arm] = conditional->handle;
  TRY_DRIVER(device->driver.cuGraphAddNode_v2(&nodes[index].handle, tail.graph, tail.dependency,
                                              NULL, tail.dependencyCount, &parameters));
  return addLinks(builder, conditional->phGraph_out[0], index + 1, link->end);
}

#else

#define addOverlappingKernel(...) CUDA_ERROR_NOT_SUPPORTED
#define addConditional(...) CUDA_ERROR_NOT_SUPPORTED

#endif

/// A programmatic edge is defined only between two kernels. A node that is switched off counts as
/// an empty one, which would not pass on the wait for its own predecessor, so both must be certain.
static bool mayOverlap(const Builder* builder, const Link* previous, const Link* link) {
  if (!builder->mayUseExtensions || !overlapsKernels(builder->device) || !previous ||
      previous->kind != kKernelLink || !previous->isCertain || !link->isCertain) {
    return false;
  }
  for (uint32_t index = 0; index < link->alternatives; ++index) {
    const SaliconKernel* kernel = &builder->device->plan->kernels[launchOf(link, index)->kernel];
    if (!kernel->awaitsPredecessor) return false;
  }
  return true;
}

static CUresult addKernel(Builder* builder, Tail tail, const Link* link, Node* node) {
  size_t arguments = 1;
  size_t dimensions = 1;
  for (uint32_t index = 0; index < link->alternatives; ++index) {
    const SaliconLaunch* step = launchOf(link, index);
    if (step->argumentCount > arguments) arguments = step->argumentCount;
    if (step->dimensions.count > dimensions) dimensions = step->dimensions.count;
  }
  node->launch = (Launch){.step = launchOf(link, 0),
                          .arguments = (void**)calloc(arguments, sizeof(void*)),
                          .dimensions = calloc(dimensions, sizeof(int64_t))};
  if (!node->launch.arguments || !node->launch.dimensions) return CUDA_ERROR_OUT_OF_MEMORY;
  CUDA_KERNEL_NODE_PARAMS kernel;
  TRY_DRIVER(describeLaunch(builder->launcher, &node->launch, &kernel));
  if (mayOverlap(builder, tail.previous, link))
    return addOverlappingKernel(builder, tail, node, &kernel);
  return builder->device->driver.cuGraphAddKernelNode(&node->handle, tail.graph, tail.dependency,
                                                      tail.dependencyCount, &kernel);
}

static CUresult addLink(Builder* builder, Tail tail, size_t index) {
  const Driver* driver = &builder->device->driver;
  const Link* link = &builder->graphs->chain.links[index];
  Node* node = &builder->graphs->nodes[index];
  node->isEnabled = true;
  if (link->kind == kKernelLink) return addKernel(builder, tail, link, node);
  if (link->kind == kCallLink) {
    builder->usesExtensions = true;
    return driver->cuGraphAddChildGraphNode(&node->handle, tail.graph, tail.dependency,
                                            tail.dependencyCount,
                                            captureCall(builder->captures, launchOf(link, 0)));
  }
  if (link->kind != kDecisionLink) return addConditional(builder, tail, index);
  void* parameters[kControlWords];
  const CUDA_KERNEL_NODE_PARAMS kernel =
      describeDecision(builder->device, link->decision, &node->arguments, parameters);
  return driver->cuGraphAddKernelNode(&node->handle, tail.graph, tail.dependency,
                                      tail.dependencyCount, &kernel);
}

static CUresult addLinks(Builder* builder, CUgraph graph, size_t first, size_t end) {
  Tail tail = {graph};
  for (size_t index = first; index < end;) {
    TRY_DRIVER(addLink(builder, tail, index));
    const Link* link = &builder->graphs->chain.links[index];
    tail = (Tail){graph, link, &builder->graphs->nodes[index].handle, 1};
    index = link->kind == kIfLink || link->kind == kWhileLink ? link->end : index + 1;
  }
  return CUDA_SUCCESS;
}

/// Runs will change the nodes in conditional bodies. A driver that refuses that must do so now.
static CUresult tryUpdates(const Builder* builder, const Segment* segment) {
  const Driver* driver = &builder->device->driver;
  for (size_t index = segment->first + 1; index < segment->end; ++index) {
    const Link* link = &builder->graphs->chain.links[index];
    if (link[-1].kind != kIfLink && link[-1].kind != kWhileLink) continue;
    Node* node = &builder->graphs->nodes[index];
    void* parameters[kControlWords];
    CUDA_KERNEL_NODE_PARAMS kernel =
        describeDecision(builder->device, link->decision, &node->arguments, parameters);
    if (link->kind == kKernelLink)
      TRY_DRIVER(describeLaunch(builder->launcher, &node->launch, &kernel));
    TRY_DRIVER(driver->cuGraphExecKernelNodeSetParams(segment->executable, node->handle, &kernel));
    node->isEnabled = false;
    return driver->cuGraphNodeSetEnabled(segment->executable, node->handle, 0);
  }
  return CUDA_SUCCESS;
}

static CUresult cutIntoSegments(Graphs* graphs) {
  const Chain* chain = &graphs->chain;
  size_t count = 0;
  for (size_t index = 0; index < chain->count; ++index) count += chain->links[index].startsGraph;
  graphs->nodes = calloc(chain->count + 1, sizeof(Node));
  graphs->segments = calloc(count + 1, sizeof(Segment));
  if (!graphs->nodes || !graphs->segments) return CUDA_ERROR_OUT_OF_MEMORY;
  for (size_t index = 0; index < chain->count; ++index) {
    if (chain->links[index].startsGraph) graphs->segments[graphs->segmentCount++].first = index;
    graphs->nodes[index].segment = &graphs->segments[graphs->segmentCount - 1];
    graphs->nodes[index].segment->end = index + 1;
  }
  return CUDA_SUCCESS;
}

static CUresult build(Builder* builder, const SaliconEntry* entry, CUstream stream) {
  const Driver* driver = &builder->device->driver;
  Graphs* graphs = builder->graphs;
  TRY_DRIVER(layOutChain(builder->device, entry, builder->captures, !builder->mayUseExtensions,
                         &graphs->chain));
  TRY_DRIVER(cutIntoSegments(graphs));
  for (size_t index = 0; index < graphs->segmentCount; ++index) {
    Segment* segment = &graphs->segments[index];
    TRY_DRIVER(driver->cuGraphCreate(&segment->graph, 0));
    TRY_DRIVER(addLinks(builder, segment->graph, segment->first, segment->end));
    TRY_DRIVER(driver->cuGraphInstantiate(&segment->executable, segment->graph, 0));
    TRY_DRIVER(tryUpdates(builder, segment));
    // Otherwise the first run would do this, and might find no memory for it.
    TRY_DRIVER(driver->cuGraphUpload(segment->executable, stream));
  }
  return CUDA_SUCCESS;
}

CUresult graphsCreate(const Device* device, Launcher* launcher, Captures* captures,
                      const SaliconEntry* entry, CUstream stream, Graphs* graphs) {
  *graphs = (Graphs){0};
  Builder builder = {device, launcher, captures, graphs, .mayUseExtensions = true};
  CUresult result = build(&builder, entry, stream);
  // A driver of the right version may still refuse them, and plain graphs will do.
  if (result != CUDA_SUCCESS && result != CUDA_ERROR_OUT_OF_MEMORY && builder.usesExtensions) {
    graphsDestroy(device, graphs);
    builder.mayUseExtensions = false;
    result = build(&builder, entry, stream);
  }
  if (result != CUDA_SUCCESS || graphs->segmentCount == 0) return result;
  return device->driver.cuStreamSynchronize(stream);
}

void graphsDestroy(const Device* device, Graphs* graphs) {
  for (size_t index = 0; index < graphs->segmentCount; ++index) {
    const Segment* segment = &graphs->segments[index];
    if (segment->executable) device->driver.cuGraphExecDestroy(segment->executable);
    if (segment->graph) device->driver.cuGraphDestroy(segment->graph);
  }
  for (size_t index = 0; graphs->nodes && index < graphs->chain.count; ++index) {
    free((void*)graphs->nodes[index].launch.arguments);
    free(graphs->nodes[index].launch.dimensions);
  }
  free(graphs->segments);
  free(graphs->nodes);
  free(graphs->chain.links);
  *graphs = (Graphs){0};
}
