// The order of work on streams, and graphs.
#include <nlohmann/json.hpp>
#include <thread>

#include "tests/tools/gpusim/harness.h"

namespace salicon::gpusim {
namespace {

using testing::ElementsAre;

CUstream newStream(unsigned flags = CU_STREAM_NON_BLOCKING) {
  CUstream stream = nullptr;
  check(cuStreamCreate(&stream, flags));
  return stream;
}

class Streams : public Simulator {
 protected:
  void SetUp() override {
    Simulator::SetUp();
    increment_ =
        loadPtx("ld.global.u32 %r0, [%data]; add.u32 %r0, %r0, 1; st.global.u32 [%data], %r0;");
    check(cuMemAlloc(&words_, 2 * sizeof(int)));
    check(cuMemsetD32(words_, 0, 2));
    check(cuCtxSynchronize());
  }

  CUresult increment(CUstream stream, int word = 0) const {
    return launch(increment_, {.block = {1, 1, 1}, .stream = stream}, words_ + word * sizeof(int));
  }

  std::array<int, 2> words() const {
    std::array<int, 2> values{};
    check(cuCtxSynchronize());
    check(cuMemcpyDtoH(values.data(), words_, sizeof values));
    return values;
  }

  CUfunction increment_ = nullptr;
  CUdeviceptr words_ = 0;
};

TEST_F(Streams, WorkOnTwoStreamsRacesOnlyWhereItMeets) {
  CUstream first = newStream();
  CUstream second = newStream();
  check(increment(first, 0));
  EXPECT_EQ(increment(second, 1), CUDA_SUCCESS);
  expectError(increment(second, 0), CUDA_ERROR_LAUNCH_FAILED,
              {"unordered streams", "kernel 'test'"});
  expectError(cuMemsetD8Async(words_ + 7, 0, 1, first), CUDA_ERROR_LAUNCH_FAILED,
              {"cuMemsetD8Async writes"});
}

TEST_F(Streams, AnEventOrAWaitOnTheHostOrdersTheWorkBeforeIt) {
  CUstream first = newStream();
  CUstream second = newStream();
  CUevent event = nullptr;
  check(cuEventCreate(&event, 0));
  check(increment(first, 0));
  check(cuEventRecord(event, first));
  check(increment(first, 1));
  check(cuStreamWaitEvent(second, event, 0));
  EXPECT_EQ(increment(second, 0), CUDA_SUCCESS);
  EXPECT_EQ(increment(second, 1), CUDA_ERROR_LAUNCH_FAILED);
  check(cuStreamSynchronize(second));
  EXPECT_EQ(increment(first, 0), CUDA_SUCCESS);
}

TEST_F(Streams, TheDefaultStreamTakesTurnsOnlyWithBlockingOnes) {
  check(increment(nullptr));
  EXPECT_EQ(increment(newStream(CU_STREAM_DEFAULT)), CUDA_SUCCESS);
  EXPECT_EQ(increment(nullptr), CUDA_SUCCESS);
  EXPECT_EQ(increment(newStream()), CUDA_ERROR_LAUNCH_FAILED);
}

TEST_F(Streams, AGraphKeepsItsArgumentsAndCountsEachNodeThatRuns) {
  CUdeviceptr word = words_;
  void* arguments[] = {&word};
  const CUDA_KERNEL_NODE_PARAMS kernel{increment_, 1, 1, 1, 1, 1, 1, 0, arguments};
  CUgraph graph = nullptr;
  std::array<CUgraphNode, 3> nodes{};
  check(cuGraphCreate(&graph, 0));
  check(cuGraphAddKernelNode(nodes.data(), graph, nullptr, 0, &kernel));
  expectError(cuGraphAddKernelNode(&nodes[1], graph, nullptr, 0, &kernel), CUDA_ERROR_NOT_SUPPORTED,
              {"must depend"});
  check(cuGraphAddKernelNode(&nodes[1], graph, nodes.data(), 1, &kernel));
  check(cuGraphAddKernelNode(&nodes[2], graph, &nodes[1], 1, &kernel));
  word += sizeof(int);
  CUgraphExec executable = nullptr;
  check(cuGraphInstantiate(&executable, graph, 0));

  gpusim_reset_counters();
  check(cuGraphLaunch(executable, newStream()));
  check(cuGraphExecKernelNodeSetParams(executable, nodes[0], &kernel));
  check(cuGraphNodeSetEnabled(executable, nodes[1], 0));
  check(cuGraphLaunch(executable, newStream()));
  EXPECT_THAT(words(), ElementsAre(4, 1));
  const auto counters = nlohmann::json::parse(gpusim_counters_json());
  EXPECT_EQ(counters["launches"], 5);
  EXPECT_EQ(counters["graph_launches"], 2);

  check(cuGraphDestroy(graph));
  EXPECT_EQ(cuGraphNodeSetEnabled(executable, nodes[1], 1), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(Streams, AConditionalNodeRunsItsBodyByItsDefaultAndHasOneInstance) {
  CUcontext context = nullptr;
  check(cuCtxGetCurrent(&context));
  void* arguments[] = {&words_};
  const CUDA_KERNEL_NODE_PARAMS kernel{increment_, 1, 1, 1, 1, 1, 1, 0, arguments};
  for (const unsigned initial : {0U, 1U}) {
    CUgraph graph = nullptr;
    CUgraphExec executable = nullptr;
    CUgraphNode branch = nullptr;
    CUgraphNode inner = nullptr;
    CUgraphNodeParams node{.type = CU_GRAPH_NODE_TYPE_CONDITIONAL};
    node.conditional = {.type = CU_GRAPH_COND_TYPE_IF, .size = 1, .ctx = context};
    check(cuGraphCreate(&graph, 0));
    check(cuGraphConditionalHandleCreate(&node.conditional.handle, graph, context, initial,
                                         CU_GRAPH_COND_ASSIGN_DEFAULT));
    expectError(cuGraphInstantiate(&executable, graph, 0), CUDA_ERROR_INVALID_VALUE, {"no node"});
    check(cuGraphAddNode_v2(&branch, graph, nullptr, nullptr, 0, &node));
    check(cuGraphAddKernelNode(&inner, node.conditional.phGraph_out[0], nullptr, 0, &kernel));
    expectError(cuGraphAddNode_v2(&inner, graph, &branch, nullptr, 1, &node),
                CUDA_ERROR_INVALID_VALUE, {"another node's"});
    check(cuGraphInstantiate(&executable, graph, 0));
    check(cuGraphLaunch(executable, nullptr));
    EXPECT_THAT(words(), ElementsAre(initial, 0));
    EXPECT_EQ(cuGraphNodeSetEnabled(executable, branch, 0), CUDA_ERROR_INVALID_VALUE);
    expectError(cuGraphInstantiate(&executable, graph, 0), CUDA_ERROR_NOT_SUPPORTED,
                {"one instance"});
  }
}

TEST_F(Streams, AProgrammaticEdgeNeedsAKernelThatWaitsAndKeepsBothItsNodesOn) {
  void* arguments[] = {&words_};
  const CUDA_KERNEL_NODE_PARAMS kernel{increment_, 1, 1, 1, 1, 1, 1, 0, arguments};
  CUgraph graph = nullptr;
  std::array<CUgraphNode, 2> nodes{};
  check(cuGraphCreate(&graph, 0));
  check(cuGraphAddKernelNode(nodes.data(), graph, nullptr, 0, &kernel));
  const CUgraphEdgeData edge{.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                             .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
  CUgraphNodeParams second{.type = CU_GRAPH_NODE_TYPE_KERNEL};
  second.kernel = {increment_, 1, 1, 1, 1, 1, 1, 0, arguments};
  const auto add = [&] {
    return cuGraphAddNode_v2(&nodes[1], graph, nodes.data(), &edge, 1, &second);
  };
  expectError(add(), CUDA_ERROR_NOT_SUPPORTED, {"no griddepcontrol.wait"});
  second.kernel.func = loadPtx("griddepcontrol.wait;");
  check(add());
  CUgraphExec executable = nullptr;
  check(cuGraphInstantiate(&executable, graph, 0));
  for (CUgraphNode node : nodes) {
    expectError(cuGraphNodeSetEnabled(executable, node, 0), CUDA_ERROR_NOT_SUPPORTED,
                {"programmatic edge"});
  }
}

TEST_F(Streams, CapturedWorkRunsOnlyWithItsGraph) {
  CUstream stream = newStream();
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  check(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  check(cuMemsetD32Async(words_, 5, 1, stream));
  check(increment(stream));
  check(cuStreamEndCapture(stream, &graph));
  EXPECT_THAT(words(), ElementsAre(0, 0));
  check(cuGraphInstantiate(&executable, graph, 0));
  check(cuGraphLaunch(executable, stream));
  EXPECT_THAT(words(), ElementsAre(6, 0));
}

/// What ending a capture gives, after `disturb` has been called during it.
template <typename Function>
CUresult captureAround(CUstream stream, Function disturb) {
  check(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  disturb();
  CUgraph graph = nullptr;
  return cuStreamEndCapture(stream, &graph);
}

TEST_F(Streams, AWaitForACapturedStreamSpoilsTheCapture) {
  CUstream stream = newStream();
  const auto wait = [&] {
    EXPECT_EQ(cuStreamSynchronize(stream), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  };
  EXPECT_EQ(captureAround(stream, wait), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

TEST_F(Streams, TheDefaultStreamSpoilsTheCaptureOfABlockingOne) {
  const auto launch = [&] { increment(nullptr); };
  EXPECT_EQ(captureAround(newStream(), launch), CUDA_SUCCESS);
  EXPECT_EQ(captureAround(newStream(CU_STREAM_DEFAULT), launch),
            CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

TEST_F(Streams, AnotherThreadsAllocationSpoilsACaptureUnlessThatThreadIsRelaxed) {
  CUcontext context = nullptr;
  check(cuCtxGetCurrent(&context));
  const auto allocateIn = [&](CUstreamCaptureMode mode) {
    return captureAround(newStream(), [&] {
      std::thread([&] {
        CUdeviceptr address = 0;
        cuCtxSetCurrent(context);
        cuThreadExchangeStreamCaptureMode(&mode);
        cuMemAlloc(&address, 4);
      }).join();
    });
  };
  EXPECT_EQ(allocateIn(CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  EXPECT_EQ(allocateIn(CU_STREAM_CAPTURE_MODE_RELAXED), CUDA_SUCCESS);
}

TEST_F(Streams, ACopyToPageableMemoryLandsOnlyWhenTheHostWaitsForIt) {
  CUstream stream = newStream();
  int word = 7;
  check(cuMemcpyDtoHAsync(&word, words_, sizeof word, stream));
  check(cuStreamSynchronize(newStream()));
  EXPECT_EQ(word, -1);
  check(cuStreamSynchronize(stream));
  EXPECT_EQ(word, 0);
}

}  // namespace
}  // namespace salicon::gpusim
