// Driver calls that capture, instantiate, change and launch graphs.
#include <algorithm>
#include <cstring>

#include "tools/gpusim/driver/driver.h"

using namespace salicon::gpusim;

namespace {

ExecutableGraph& findExecutable(Driver& driver, CUgraphExec handle) {
  return lookUp(driver.executableGraphs, handle, "executable graph");
}

/// A node among its neighbours.
struct NodePlace {
  std::vector<Graph::Node>* chain = nullptr;
  std::vector<Graph::Node>::iterator node;

  bool hasProgrammaticEdge() const {
    return node->isProgrammatic || (node + 1 != chain->end() && node[1].isProgrammatic);
  }
};

/// A child graph's nodes are copies, which have no names.
NodePlace search(std::vector<Graph::Node>& nodes, CUgraphNode handle) {
  const auto node = std::ranges::lower_bound(nodes, handle, {}, &Graph::Node::handle);
  if (node != nodes.end() && node->handle == handle) return {&nodes, node};
  for (Graph::Node& each : nodes) {
    if (!each.bodyGraph) continue;
    if (const NodePlace place = search(each.body, handle); place.chain) return place;
  }
  return {};
}

/// An executable graph's nodes are named by those of its original, which must still exist.
NodePlace findNode(Driver& driver, CUgraphExec graph, CUgraphNode handle) {
  ExecutableGraph& executable = findExecutable(driver, graph);
  const NodePlace place = search(executable.nodes, handle);
  if (!place.chain || !driver.graphs.contains(executable.original)) {
    fail(CUDA_ERROR_INVALID_VALUE, "the node is not in the graph that was instantiated");
  }
  ++driver.activity.graphUpdates;
  return place;
}

/// Copies the nodes with their bodies, and adds all their conditions to the executable's.
std::vector<Graph::Node> instantiate(const Driver& driver, const Graph& graph,
                                     ExecutableGraph& executable) {
  for (const auto& [handle, condition] : graph.conditions) {
    if (!condition.hasNode) fail(CUDA_ERROR_INVALID_VALUE, "a conditional handle has no node");
    executable.conditions[handle] = condition;
  }
  std::vector<Graph::Node> nodes = graph.nodes;
  for (Graph::Node& node : nodes) {
    if (node.bodyGraph)
      node.body = instantiate(driver, driver.graphs.at(*node.bodyGraph), executable);
  }
  return nodes;
}

void runNodes(Driver& driver, const std::vector<Graph::Node>& nodes, CUstream stream) {
  for (const Graph::Node& node : nodes) {
    const auto holds = [&] {
      uint32_t word = 0;
      std::memcpy(&word, driver.memory.hostRange(node.condition, sizeof word), sizeof word);
      return word != 0;
    };
    if (node.type == CU_GRAPH_NODE_TYPE_GRAPH) {
      runNodes(driver, node.body, stream);
    } else if (node.type == CU_GRAPH_NODE_TYPE_CONDITIONAL) {
      for (bool isDue = holds(); isDue; isDue = node.repeats && holds()) {
        runNodes(driver, node.body, stream);
      }
    } else if (node.isEnabled) {
      if (node.isProgrammatic) ++driver.activity.programmaticLaunches;
      node.work(driver, stream);
    }
  }
}

}  // namespace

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
    if (original.isBody) fail(CUDA_ERROR_INVALID_VALUE, "the graph belongs to a conditional node");
    const auto isTwin = [&](const auto& other) { return other.second.original == graph; };
    if (!original.conditions.empty() && std::ranges::any_of(driver.executableGraphs, isTwin)) {
      fail(CUDA_ERROR_NOT_SUPPORTED, "a graph with conditional nodes has one instance at a time");
    }
    ExecutableGraph instance{{}, graph};
    instance.nodes = instantiate(driver, original, instance);
    required(executable) = driver.newHandle<CUgraphExec>();
    driver.executableGraphs[*executable] = std::move(instance);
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
    Graph::Node& node = *findNode(driver, graph, handle).node;
    if (node.type != CU_GRAPH_NODE_TYPE_KERNEL)
      fail(CUDA_ERROR_INVALID_VALUE, "the node is not a kernel");
    if (node.isProgrammatic) checkProgrammatic(driver, required(launch).func);
    node.work = prepareLaunch(driver, required(launch));
  });
}

CUresult cuGraphNodeSetEnabled(CUgraphExec graph, CUgraphNode handle, unsigned int isEnabled) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    const NodePlace place = findNode(driver, graph, handle);
    const CUgraphNodeType type = place.node->type;
    if (type != CU_GRAPH_NODE_TYPE_KERNEL && type != CU_GRAPH_NODE_TYPE_MEMCPY &&
        type != CU_GRAPH_NODE_TYPE_MEMSET) {
      fail(CUDA_ERROR_INVALID_VALUE, "only a kernel, a copy or a fill can be switched off");
    }
    if (isEnabled == 0 && place.hasProgrammaticEdge()) {
      fail(CUDA_ERROR_NOT_SUPPORTED,
           "the node has a programmatic edge, which means nothing once it is switched off");
    }
    place.node->isEnabled = isEnabled != 0;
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
    for (const auto& [address, condition] : executable.conditions) {
      // With no default its value is undefined, so the worst is assumed.
      const uint32_t initial = condition.initial.value_or(~0U);
      std::memcpy(driver.memory.hostRange(address, sizeof initial), &initial, sizeof initial);
    }
    runNodes(driver, executable.nodes, stream);
    executable.latestLaunch = driver.streams.progressOf(stream);
  });
}
