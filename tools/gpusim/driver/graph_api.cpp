// Driver calls that build, capture, change and launch graphs.
#include <algorithm>

#include "tools/gpusim/driver/driver.h"

using namespace salicon::gpusim;

namespace {

ExecutableGraph& findExecutable(Driver& driver, CUgraphExec handle) {
  return lookUp(driver.executableGraphs, handle, "executable graph");
}

/// An executable graph's nodes are named by those of its original, which must still exist.
Graph::Node& findNode(Driver& driver, CUgraphExec graph, CUgraphNode handle) {
  ExecutableGraph& executable = findExecutable(driver, graph);
  const auto node = std::ranges::lower_bound(executable.nodes, handle, {}, &Graph::Node::handle);
  if (node == executable.nodes.end() || node->handle != handle ||
      !driver.graphs.contains(executable.original)) {
    fail(CUDA_ERROR_INVALID_VALUE, "the node is not in the graph that was instantiated");
  }
  ++driver.activity.graphUpdates;
  return *node;
}

}  // namespace

CUresult cuGraphCreate(CUgraph* graph, unsigned int flags) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    if (flags != 0) fail(CUDA_ERROR_INVALID_VALUE, "the flags must be 0");
    required(graph) = driver.newHandle<CUgraph>();
    driver.graphs[*graph];
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    lookUp(driver.graphs, graph, "graph");
    driver.graphs.erase(graph);
  });
}

CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                              size_t dependencyCount, const CUDA_KERNEL_NODE_PARAMS* launch) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    std::vector<Graph::Node>& nodes = lookUp(driver.graphs, graph, "graph").nodes;
    if (dependencyCount != std::min<size_t>(nodes.size(), 1) ||
        (dependencyCount == 1 && required(dependencies) != nodes.back().handle)) {
      fail(CUDA_ERROR_NOT_SUPPORTED, "a node must depend on the one before it, and on no other");
    }
    Work work = prepareLaunch(driver, required(launch));
    required(node) = driver.newHandle<CUgraphNode>();
    nodes.push_back({*node, std::move(work), true});
  });
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    driver.checkNotCaptured(stream);
    if (stream == nullptr || stream == CU_STREAM_LEGACY) {
      fail(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the default stream cannot be captured");
    }
    driver.captures[stream] = {{}, mode, &caller()};
  });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return driverCall(__func__, Needs::Init,
                    [&](Driver&) { std::swap(required(mode), caller().captureMode); });
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    driver.streams.check(stream);
    required(status) = CU_STREAM_CAPTURE_STATUS_NONE;
    for (const auto& [captured, capture] : driver.captures) {
      if (driver.dependsOnCapture(stream, captured)) {
        fail(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "a blocking stream is being captured");
      }
      if (captured != stream) continue;
      *status = capture.isInvalid ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                  : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    }
  });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    required(graph) = nullptr;
    Capture capture = std::move(lookUp(driver.captures, stream, "capture"));
    driver.captures.erase(stream);
    if (capture.isInvalid) {
      fail(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier call has spoilt the capture");
    }
    *graph = driver.newHandle<CUgraph>();
    driver.graphs[*graph].nodes = std::move(capture.nodes);
  });
}

CUresult cuGraphInstantiate(CUgraphExec* executable, CUgraph graph, unsigned long long flags) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    if (flags != 0) fail(CUDA_ERROR_NOT_SUPPORTED, "flags are not simulated");
    const Graph& original = lookUp(driver.graphs, graph, "graph");
    required(executable) = driver.newHandle<CUgraphExec>();
    driver.executableGraphs[*executable] = {original, graph};
  });
}

CUresult cuGraphExecDestroy(CUgraphExec graph) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    findExecutable(driver, graph);
    driver.executableGraphs.erase(graph);
  });
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec graph, CUgraphNode handle,
                                        const CUDA_KERNEL_NODE_PARAMS* launch) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    Graph::Node& node = findNode(driver, graph, handle);
    if (!node.isKernel) fail(CUDA_ERROR_INVALID_VALUE, "the node is not a kernel");
    node.work = prepareLaunch(driver, required(launch));
  });
}

CUresult cuGraphNodeSetEnabled(CUgraphExec graph, CUgraphNode handle, unsigned int isEnabled) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    findNode(driver, graph, handle).isEnabled = isEnabled != 0;
  });
}

CUresult cuGraphUpload(CUgraphExec graph, CUstream stream) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    findExecutable(driver, graph);
    driver.checkNotCaptured(stream);
  });
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    ExecutableGraph& executable = findExecutable(driver, graph);
    driver.checkNotCaptured(stream);
    ++driver.activity.graphLaunches;
    driver.streams.makeStreamWait(stream, executable.latestLaunch);
    for (const Graph::Node& node : executable.nodes) {
      if (node.isEnabled) node.work(driver, stream);
    }
    executable.latestLaunch = driver.streams.progressOf(stream);
  });
}
