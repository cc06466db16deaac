// Driver calls that build graphs node by node, and ask about their nodes.
#include <algorithm>
#include <cstring>
#include <utility>

#include "tools/gpusim/driver/driver.h"

using namespace salicon::gpusim;

namespace {

/// The graph, if a node with these dependencies would carry on its chain.
Graph& graphToExtend(Driver& driver, CUgraph handle, const CUgraphNode* dependencies,
                     size_t dependencyCount) {
  Graph& graph = lookUp(driver.graphs, handle, "graph");
  if (dependencyCount != std::min<size_t>(graph.nodes.size(), 1) ||
      (dependencyCount == 1 && required(dependencies) != graph.nodes.back().handle)) {
    fail(CUDA_ERROR_NOT_SUPPORTED, "a node must depend on the one before it, and on no other");
  }
  return graph;
}

void appendNode(Driver& driver, Graph& graph, Graph::Node node, CUgraphNode* handle) {
  required(handle) = node.handle = driver.newHandle<CUgraphNode>();
  graph.nodes.push_back(std::move(node));
}

bool isProgrammatic(const CUgraphEdgeData& edge) {
  if (edge.to_port != 0) fail(CUDA_ERROR_INVALID_VALUE, "no node has an incoming port but 0");
  const bool isTyped = edge.type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
  if (isTyped != (edge.from_port == CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC)) {
    fail(CUDA_ERROR_INVALID_VALUE, "a programmatic edge and a programmatic port go together");
  }
  return isTyped;
}

Graph::Node conditionalNode(Driver& driver, Graph& graph, CUDA_CONDITIONAL_NODE_PARAMS& given) {
  if (given.ctx != driver.context()) fail(CUDA_ERROR_INVALID_VALUE, "the context is another's");
  if (given.size != 1 ||
      (given.type != CU_GRAPH_COND_TYPE_IF && given.type != CU_GRAPH_COND_TYPE_WHILE)) {
    fail(CUDA_ERROR_NOT_SUPPORTED, "only an if or a while with one body is simulated");
  }
  const auto condition = graph.conditions.find(given.handle);
  if (condition == graph.conditions.end() || std::exchange(condition->second.hasNode, true)) {
    fail(CUDA_ERROR_INVALID_VALUE, "the handle is another graph's, or another node's");
  }
  auto body = std::make_shared<CUgraph>(driver.newHandle<CUgraph>());
  driver.graphs[*body].isBody = true;
  given.phGraph_out = body.get();
  return {.type = CU_GRAPH_NODE_TYPE_CONDITIONAL,
          .condition = given.handle,
          .repeats = given.type == CU_GRAPH_COND_TYPE_WHILE,
          .bodyGraph = body};
}

void destroyGraph(Driver& driver, CUgraph handle) {
  const Graph graph = std::move(driver.graphs.extract(handle).mapped());
  for (const Graph::Node& node : graph.nodes) {
    if (node.bodyGraph) destroyGraph(driver, *node.bodyGraph);
  }
  for (const auto& [address, condition] : graph.conditions) {
    driver.memory.free(Allocation::ModuleVariable, address);
  }
}

}  // namespace

void salicon::gpusim::checkProgrammatic(const Driver& driver, CUfunction kernel) {
  const Kernel& code = lookUp(driver.functions, kernel, "function")->kernel;
  if (code.waitsForEarlierGrids) return;
  fail(CUDA_ERROR_NOT_SUPPORTED,
       "kernel '{}' may start before the one before it ends, and has no griddepcontrol.wait",
       code.name);
}

CUresult cuGraphCreate(CUgraph* graph, unsigned int flags) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    if (flags != 0) fail(CUDA_ERROR_INVALID_VALUE, "the flags must be 0");
    required(graph) = driver.newHandle<CUgraph>();
    driver.graphs[*graph];
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    if (lookUp(driver.graphs, graph, "graph").isBody) {
      fail(CUDA_ERROR_INVALID_VALUE, "the graph belongs to a conditional node");
    }
    destroyGraph(driver, graph);
  });
}

CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                              size_t dependencyCount, const CUDA_KERNEL_NODE_PARAMS* launch) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    Graph& chain = graphToExtend(driver, graph, dependencies, dependencyCount);
    appendNode(driver, chain,
               {.type = CU_GRAPH_NODE_TYPE_KERNEL, .work = prepareLaunch(driver, required(launch))},
               node);
  });
}

CUresult cuGraphAddChildGraphNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                                  size_t dependencyCount, CUgraph childGraph) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    Graph& chain = graphToExtend(driver, graph, dependencies, dependencyCount);
    const Graph& child = lookUp(driver.graphs, childGraph, "graph");
    const auto has = [&](CUgraphNodeType type) {
      return std::ranges::count(child.nodes, type, &Graph::Node::type) != 0;
    };
    if (has(CU_GRAPH_NODE_TYPE_CONDITIONAL) || (chain.isBody && has(CU_GRAPH_NODE_TYPE_HOST))) {
      fail(CUDA_ERROR_NOT_SUPPORTED, "the child graph has a node that cannot go there");
    }
    appendNode(driver, chain, {.type = CU_GRAPH_NODE_TYPE_GRAPH, .body = child.nodes}, node);
  });
}

CUresult cuGraphConditionalHandleCreate(CUgraphConditionalHandle* handle, CUgraph graph,
                                        CUcontext context, unsigned int initial,
                                        unsigned int flags) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    Graph& owner = lookUp(driver.graphs, graph, "graph");
    if (context != driver.context() || (flags & ~CU_GRAPH_COND_ASSIGN_DEFAULT) != 0) {
      fail(CUDA_ERROR_INVALID_VALUE, "the context or the flags are wrong");
    }
    required(handle) = driver.memory.allocate(Allocation::ModuleVariable, sizeof(uint32_t));
    owner.conditions[*handle] = {flags != 0 ? std::optional(initial) : std::nullopt};
  });
}

CUresult cuGraphAddNode_v2(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                           const CUgraphEdgeData* edges, size_t dependencyCount,
                           CUgraphNodeParams* parameters) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    Graph& chain = graphToExtend(driver, graph, dependencies, dependencyCount);
    const CUgraphNodeType type = required(parameters).type;
    const bool overlaps = edges && dependencyCount > 0 && isProgrammatic(*edges);
    if (overlaps && (type != CU_GRAPH_NODE_TYPE_KERNEL || chain.nodes.back().type != type)) {
      fail(CUDA_ERROR_INVALID_VALUE, "a programmatic edge is only between two kernels");
    }
    if (type == CU_GRAPH_NODE_TYPE_CONDITIONAL) {
      return appendNode(driver, chain, conditionalNode(driver, chain, parameters->conditional),
                        node);
    }
    if (type != CU_GRAPH_NODE_TYPE_KERNEL) {
      fail(CUDA_ERROR_NOT_SUPPORTED, "node type {} is not simulated", static_cast<int>(type));
    }
    CUDA_KERNEL_NODE_PARAMS launch;
    std::memcpy(&launch, &parameters->kernel, sizeof launch);
    if (overlaps) checkProgrammatic(driver, launch.func);
    appendNode(driver, chain,
               {.type = type, .work = prepareLaunch(driver, launch), .isProgrammatic = overlaps},
               node);
  });
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, size_t* count) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    const std::vector<Graph::Node>& all = lookUp(driver.graphs, graph, "graph").nodes;
    for (size_t index = 0; nodes && index < required(count); ++index) {
      nodes[index] = index < all.size() ? all[index].handle : nullptr;
    }
    required(count) = nodes ? std::min(*count, all.size()) : all.size();
  });
}

CUresult cuGraphNodeGetType(CUgraphNode handle, CUgraphNodeType* type) {
  return driverCall(__func__, Needs::Context, [&](Driver& driver) {
    for (const auto& [name, graph] : driver.graphs) {
      const auto node = std::ranges::find(graph.nodes, handle, &Graph::Node::handle);
      if (node == graph.nodes.end()) continue;
      required(type) = node->type;
      return;
    }
    fail(CUDA_ERROR_INVALID_VALUE, "there is no such node");
  });
}
