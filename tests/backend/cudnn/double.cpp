// Stands in for libcudnn.so.9 beside the simulator. It keeps every attribute, and computes on the
// host what the descriptors say. CUDNN_DOUBLE names a way to misbehave.
// In a capture it launches a kernel instead, whose PTX is the file DOUBLE_KERNEL.
//
// With CUDNN_REAL, the path of NVIDIA's libcudnn_graph.so.9, each descriptor is made there too, and
// that library decides what is valid and which engines exist. It needs no GPU for this, given the
// properties of one in place of a handle.
#include <cuda.h>
#include <cudnn_graph.h>
#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "double_kernel.h"

namespace {

using Status = cudnnStatus_t;
using Name = cudnnBackendAttributeName_t;
using Four = std::array<int64_t, 4>;

constexpr std::string_view kA100 = R"({"deviceVer":800,"multiProcessorCount":108,"warpSize":32,
"maxSharedMemoryPerBlock":49152,"maxSharedMemoryPerBlockOptin":166912,
"reservedSharedMemoryPerBlock":1024,"maxRegistersPerSM":65536,"maxCtasPerSM":32,
"maxThreadsPerBlock":1024,"maxThreadsPerSM":2048,"regsPerBlock":65536,"totalGlobalMem":85000000000,
"smClockRateKHz":1410000,"l2CacheSize":41943040,"maxBlockSize":[1024,1024,64],
"memClockRateKHz":1593000,"maxGridSize":[2147483647,65535,65535],"supportCoopLaunch":1,
"pciDeviceId":0,"isTccDriver":0,"cudaDeviceId":0,"driverVer":13000,"deviceName":"A100"})";

bool is(std::string_view behaviour) {
  const char* setting = std::getenv("CUDNN_DOUBLE");
  return setting && setting == behaviour;
}

void* realLibrary() {
  static void* const kLibrary = std::getenv("CUDNN_REAL")
                                    ? dlopen(std::getenv("CUDNN_REAL"), RTLD_NOW | RTLD_DEEPBIND)
                                    : nullptr;
  return kLibrary;
}

#define REAL(function) reinterpret_cast<decltype(&(function))>(dlsym(realLibrary(), #function))

struct Descriptor {
  cudnnBackendDescriptorType_t kind;
  cudnnBackendDescriptor_t real = nullptr;
  std::map<Name, std::vector<int64_t>> attributes;
  bool isFinal = false;

  int64_t number(Name name) const { return attributes.at(name).at(0); }
  const Descriptor& part(Name name) const { return *reinterpret_cast<Descriptor*>(number(name)); }
  void link(Name name, const Descriptor& to) {
    attributes[name] = {reinterpret_cast<int64_t>(&to)};
  }
};

Descriptor& own(cudnnBackendDescriptor_t descriptor) {
  return *static_cast<Descriptor*>(descriptor);
}

int liveDescriptors = 0;
CUstream currentStream = nullptr;

Status giveProperties(const Descriptor& descriptor, Name name) {
  static const cudnnBackendDescriptor_t kProperties = [] {
    cudnnBackendDescriptor_t properties = nullptr;
    REAL(cudnnBackendCreateDescriptor)(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &properties);
    REAL(cudnnBackendSetAttribute)(properties, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION,
                                   CUDNN_TYPE_CHAR, kA100.size() + 1, kA100.data());
    REAL(cudnnBackendFinalize)(properties);
    return properties;
  }();
  return REAL(cudnnBackendSetAttribute)(descriptor.real, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                                        &kProperties);
}

std::vector<cudnnBackendDescriptor_t> realOnes(const void* descriptors, int64_t count) {
  std::vector<cudnnBackendDescriptor_t> reals(count);
  for (int64_t index = 0; index < count; ++index) {
    reals[index] = own(static_cast<const cudnnBackendDescriptor_t*>(descriptors)[index]).real;
  }
  return reals;
}

/// Row-major floats.
struct Values {
  Four shape{};
  std::vector<float> elements;

  explicit Values(const Descriptor& tensor) {
    std::ranges::copy(tensor.attributes.at(CUDNN_ATTR_TENSOR_DIMENSIONS), shape.begin());
    elements.resize(shape[0] * shape[1] * shape[2] * shape[3]);
  }

  /// An axis of extent 1 is broadcast.
  float& at(const Four& position) {
    int64_t index = 0;
    for (int axis = 0; axis < 4; ++axis) index = index * shape[axis] + position[axis] % shape[axis];
    return elements[index];
  }

  void forEach(auto function) {
    for (Four at{}; at[0] < shape[0]; ++at[0])
      for (at[1] = 0; at[1] < shape[1]; ++at[1])
        for (at[2] = 0; at[2] < shape[2]; ++at[2])
          for (at[3] = 0; at[3] < shape[3]; ++at[3]) function(at, this->at(at));
  }
};

/// Moves a tensor's elements to or from the simulated GPU, and no byte between them.
template <typename Element>
void transfer(const Descriptor& tensor, CUdeviceptr address, Values& values, bool stores) {
  const std::vector<int64_t>& strides = tensor.attributes.at(CUDNN_ATTR_TENSOR_STRIDES);
  std::map<int64_t, float*> byOffset;
  values.forEach([&](const Four& at, float& value) {
    byOffset[at[0] * strides[0] + at[1] * strides[1] + at[2] * strides[2] + at[3] * strides[3]] =
        &value;
  });
  for (const auto& [offset, value] : byOffset) {
    auto element = static_cast<Element>(*value);
    const CUdeviceptr place = address + offset * sizeof element;
    const CUresult result = stores
                                ? cuMemcpyHtoDAsync(place, &element, sizeof element, currentStream)
                                : cuMemcpyDtoHAsync(&element, place, sizeof element, currentStream);
    if (result != CUDA_SUCCESS || cuStreamSynchronize(currentStream) != CUDA_SUCCESS) std::abort();
    *value = element;
  }
}

CUdeviceptr addressOf(const Descriptor& tensor, const Descriptor& pack) {
  const std::vector<int64_t>& ids = pack.attributes.at(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  const size_t index =
      std::ranges::find(ids, tensor.number(CUDNN_ATTR_TENSOR_UNIQUE_ID)) - ids.begin();
  return pack.attributes.at(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS).at(index);
}

KernelProblem problemOf(const Descriptor& graph, const Descriptor& pack) {
  const auto describe = [&](const Descriptor& tensor) {
    KernelTensor result{addressOf(tensor, pack)};
    std::ranges::copy(tensor.attributes.at(CUDNN_ATTR_TENSOR_DIMENSIONS), result.shape);
    std::ranges::copy(tensor.attributes.at(CUDNN_ATTR_TENSOR_STRIDES), result.strides);
    return result;
  };
  KernelProblem problem{};
  const Descriptor* output = nullptr;
  for (const int64_t each : graph.attributes.at(CUDNN_ATTR_OPERATIONGRAPH_OPS)) {
    const Descriptor& operation = *reinterpret_cast<Descriptor*>(each);
    if (!output) {
      problem.image = describe(operation.part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X));
      problem.filters = describe(operation.part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W));
      const auto& window =
          operation.part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC).attributes;
      std::ranges::copy(window.at(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES), problem.strides);
      std::ranges::copy(window.at(CUDNN_ATTR_CONVOLUTION_DILATIONS), problem.dilations);
      std::ranges::copy(window.at(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS), problem.before);
      output = &operation.part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y);
      continue;
    }
    const Descriptor& function = operation.part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
    if (function.number(CUDNN_ATTR_POINTWISE_MODE) == CUDNN_POINTWISE_RELU_FWD) {
      problem.hasRelu = 1;
    } else {
      problem.terms[problem.termCount++] =
          describe(operation.part(CUDNN_ATTR_OPERATION_POINTWISE_BDESC));
    }
    output = &operation.part(CUDNN_ATTR_OPERATION_POINTWISE_YDESC);
  }
  problem.result = describe(*output);
  problem.isHalf = output->number(CUDNN_ATTR_TENSOR_DATA_TYPE) == CUDNN_DATA_HALF;
  return problem;
}

/// A call on a stream that is being captured.
Status enqueue(const Descriptor& graph, const Descriptor& pack) {
  if (is("fails later") || (is("waits") && cuStreamSynchronize(currentStream) != CUDA_SUCCESS))
    return CUDNN_STATUS_INTERNAL_ERROR;
  const CUdeviceptr workspace = pack.number(CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
  if (is("copies")) cuMemcpyHtoDAsync(workspace, &workspace, sizeof workspace, currentStream);
  cuMemsetD8Async(workspace, 0xFF, 1 << 20, currentStream);

  std::string ptx;
  std::getline(std::ifstream(DOUBLE_KERNEL), ptx, '\0');
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  cuModuleLoadData(&module, ptx.c_str());
  cuModuleGetFunction(&kernel, module, "convolve");
  KernelProblem problem = problemOf(graph, pack);
  void* parameters[] = {&problem};
  const auto [images, filters, rows, columns] = problem.result.shape;
  const CUresult result = cuLaunchKernel(kernel, images, filters, 1, rows, columns, 1, 0,
                                         currentStream, parameters, nullptr);
  return result == CUDA_SUCCESS ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_INTERNAL_ERROR;
}

class Execution {
 public:
  explicit Execution(const Descriptor& pack) : pack_(pack) {}

  void run(const Descriptor& operation) {
    const bool convolves = operation.kind == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR;
    const Descriptor& output = operation.part(convolves ? CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y
                                                        : CUDNN_ATTR_OPERATION_POINTWISE_YDESC);
    Values result(output);
    convolves ? convolve(operation, result) : map(operation, result);
    if (output.number(CUDNN_ATTR_TENSOR_IS_VIRTUAL) == 0) move(output, result, true);
    passed_.emplace(output.number(CUDNN_ATTR_TENSOR_UNIQUE_ID), result);
  }

 private:
  void move(const Descriptor& tensor, Values& values, bool stores) const {
    const CUdeviceptr address = addressOf(tensor, pack_);
    if (address % tensor.number(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT) != 0) std::abort();
    const bool isHalf = tensor.number(CUDNN_ATTR_TENSOR_DATA_TYPE) == CUDNN_DATA_HALF;
    (isHalf ? transfer<_Float16> : transfer<float>)(tensor, address, values, stores);
  }

  Values read(const Descriptor& tensor) const {
    const auto passed = passed_.find(tensor.number(CUDNN_ATTR_TENSOR_UNIQUE_ID));
    if (passed != passed_.end()) return passed->second;
    Values values(tensor);
    move(tensor, values, false);
    return values;
  }

  void convolve(const Descriptor& operation, Values& result) const {
    Values image = read(operation.part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X));
    Values filters = read(operation.part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W));
    const auto& window =
        operation.part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC).attributes;
    const auto& strides = window.at(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES);
    const auto& dilations = window.at(CUDNN_ATTR_CONVOLUTION_DILATIONS);
    const auto& before = window.at(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS);
    const int64_t filtersOfGroup = filters.shape[0] * filters.shape[1] / image.shape[1];
    filters.forEach([&](const Four& tap, float weight) {
      const int64_t channel = tap[0] / filtersOfGroup * filters.shape[1] + tap[1];
      for (Four at{0, tap[0]}; at[0] < result.shape[0]; ++at[0])
        for (at[2] = 0; at[2] < result.shape[2]; ++at[2])
          for (at[3] = 0; at[3] < result.shape[3]; ++at[3]) {
            const int64_t row = at[2] * strides[0] + tap[2] * dilations[0] - before[0];
            const int64_t column = at[3] * strides[1] + tap[3] * dilations[1] - before[1];
            if (row < 0 || row >= image.shape[2] || column < 0 || column >= image.shape[3])
              continue;
            result.at(at) += weight * image.at({at[0], channel, row, column});
          }
    });
  }

  void map(const Descriptor& operation, Values& result) const {
    Values input = read(operation.part(CUDNN_ATTR_OPERATION_POINTWISE_XDESC));
    const Descriptor& function = operation.part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
    if (function.number(CUDNN_ATTR_POINTWISE_MODE) == CUDNN_POINTWISE_RELU_FWD) {
      return result.forEach([&](const Four& at, float& value) {
        value = is("drops NaN") ? std::fmax(input.at(at), 0.0F) : std::max(input.at(at), 0.0F);
      });
    }
    Values term = read(operation.part(CUDNN_ATTR_OPERATION_POINTWISE_BDESC));
    result.forEach([&](const Four& at, float& value) { value = input.at(at) + term.at(at); });
  }

  const Descriptor& pack_;
  std::map<int64_t, Values> passed_;
};

/// The image holds zeros while it is being timed, and one NaN besides while ReLU is being tried.
enum class Purpose { Timing, Trial, Run };

Purpose purposeOf(const Descriptor& pack) {
  std::array<uint8_t, 128> start{};
  cuMemcpyDtoHAsync(start.data(), pack.number(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS), start.size(),
                    currentStream);
  cuStreamSynchronize(currentStream);
  const auto zeros = std::ranges::count(start, 0);
  if (zeros == std::ssize(start)) return Purpose::Timing;
  return zeros + std::ranges::count(start, 0xFF) == std::ssize(start) ? Purpose::Trial
                                                                      : Purpose::Run;
}

}  // namespace

const char* cudnnGetErrorString(Status status) {
  return status == CUDNN_STATUS_NOT_SUPPORTED ? "CUDNN_STATUS_NOT_SUPPORTED"
         : realLibrary()                      ? REAL(cudnnGetErrorString)(status)
                                              : "CUDNN_STATUS_INTERNAL_ERROR";
}

size_t cudnnGetVersion() { return CUDNN_VERSION; }

size_t cudnnGetCudartVersion() { return CUDA_VERSION; }

Status cudnnCreate(cudnnHandle_t* handle) {
  *handle = reinterpret_cast<cudnnHandle_t>(&liveDescriptors);
  const bool isBroken = is("broken") || (std::getenv("CUDNN_REAL") && !realLibrary());
  return isBroken ? CUDNN_STATUS_INTERNAL_ERROR : CUDNN_STATUS_SUCCESS;
}

Status cudnnDestroy(cudnnHandle_t) {
  std::fprintf(stderr, "double: %d descriptors are left\n", liveDescriptors);
  return CUDNN_STATUS_SUCCESS;
}

Status cudnnSetStream(cudnnHandle_t, cudaStream_t stream) {
  currentStream = stream;
  return CUDNN_STATUS_SUCCESS;
}

Status cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t kind,
                                    cudnnBackendDescriptor_t* result) {
  *result = new Descriptor{kind};
  ++liveDescriptors;
  return realLibrary() ? REAL(cudnnBackendCreateDescriptor)(kind, &own(*result).real)
                       : CUDNN_STATUS_SUCCESS;
}

Status cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  if (realLibrary()) REAL(cudnnBackendDestroyDescriptor)(own(descriptor).real);
  delete &own(descriptor);
  --liveDescriptors;
  return CUDNN_STATUS_SUCCESS;
}

Status cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor, Name name,
                                cudnnBackendAttributeType_t type, int64_t count,
                                const void* values) {
  if (own(descriptor).isFinal) return CUDNN_STATUS_NOT_INITIALIZED;
  for (int64_t index = 0; type == CUDNN_TYPE_BACKEND_DESCRIPTOR && index < count; ++index) {
    const Descriptor& part = own(static_cast<const cudnnBackendDescriptor_t*>(values)[index]);
    if (!part.isFinal) return CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED;
  }
  const bool isWide = type == CUDNN_TYPE_DOUBLE || type == CUDNN_TYPE_INT64 ||
                      type == CUDNN_TYPE_VOID_PTR || type == CUDNN_TYPE_HANDLE ||
                      type == CUDNN_TYPE_BACKEND_DESCRIPTOR;
  std::vector<int64_t>& kept = own(descriptor).attributes[name] = std::vector<int64_t>(count);
  std::memcpy(kept.data(), values, isWide ? 8 * count : type == CUDNN_TYPE_BOOLEAN ? 1 : 4);
  if (!realLibrary() || type == CUDNN_TYPE_HANDLE) return CUDNN_STATUS_SUCCESS;
  const auto reals = realOnes(values, type == CUDNN_TYPE_BACKEND_DESCRIPTOR ? count : 0);
  return REAL(cudnnBackendSetAttribute)(own(descriptor).real, name, type, count,
                                        reals.empty() ? values : reals.data());
}

Status cudnnBackendFinalize(cudnnBackendDescriptor_t handle) {
  Descriptor& descriptor = own(handle);
  if (std::exchange(descriptor.isFinal, true)) return CUDNN_STATUS_BAD_PARAM;
  if (is("declines") && descriptor.kind == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR) {
    return CUDNN_STATUS_NOT_SUPPORTED;
  }
  if (!realLibrary()) return CUDNN_STATUS_SUCCESS;
  if (descriptor.kind == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR) {
    giveProperties(descriptor, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP);
  } else if (descriptor.kind == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
    giveProperties(descriptor, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
  }
  return REAL(cudnnBackendFinalize)(descriptor.real);
}

Status cudnnBackendGetAttribute(cudnnBackendDescriptor_t const handle, Name name,
                                cudnnBackendAttributeType_t type, int64_t capacity, int64_t* count,
                                void* values) {
  const Descriptor& descriptor = own(handle);
  if (!descriptor.isFinal) return CUDNN_STATUS_NOT_INITIALIZED;
  for (int64_t index = 0; type == CUDNN_TYPE_BACKEND_DESCRIPTOR && index < capacity; ++index) {
    own(static_cast<cudnnBackendDescriptor_t*>(values)[index]).isFinal = true;
  }
  for (int64_t index = 0; name == CUDNN_ATTR_ENGINEHEUR_RESULTS && index < capacity; ++index) {
    own(static_cast<cudnnBackendDescriptor_t*>(values)[index])
        .link(CUDNN_ATTR_ENGINE_OPERATION_GRAPH,
              descriptor.part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH));
  }
  if (realLibrary()) {
    auto reals = realOnes(values, type == CUDNN_TYPE_BACKEND_DESCRIPTOR ? capacity : 0);
    return REAL(cudnnBackendGetAttribute)(descriptor.real, name, type, capacity, count,
                                          reals.empty() ? values : reals.data());
  }
  *count = 1;
  if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS) {
    *count = descriptor.number(CUDNN_ATTR_ENGINEHEUR_MODE) == CUDNN_HEUR_MODE_A ? 1 : 0;
  } else if (name == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE) {
    *static_cast<cudnnBackendNumericalNote_t*>(values) =
        is("rounds")     ? CUDNN_NUMERICAL_NOTE_TENSOR_CORE
        : is("winograd") ? CUDNN_NUMERICAL_NOTE_WINOGRAD
                         : CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP;
  } else if (name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE) {
    *static_cast<int64_t*>(values) = is("greedy") ? int64_t{1} << 30 : int64_t{1} << 20;
  }
  return CUDNN_STATUS_SUCCESS;
}

Status cudnnBackendExecute(cudnnHandle_t, cudnnBackendDescriptor_t plan,
                           cudnnBackendDescriptor_t variantPack) {
  const Descriptor& pack = own(variantPack);
  if (!own(plan).isFinal || !pack.isFinal) return CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED;
  if (is("fails")) return CUDNN_STATUS_INTERNAL_ERROR;
  const Descriptor& graph = own(plan)
                                .part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)
                                .part(CUDNN_ATTR_ENGINE_OPERATION_GRAPH);
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  cuStreamIsCapturing(currentStream, &capture);
  if (capture != CU_STREAM_CAPTURE_STATUS_NONE) return enqueue(graph, pack);
  if (is("slow")) usleep(50'000);
  const Purpose purpose = purposeOf(pack);
  if (purpose == Purpose::Timing) return CUDNN_STATUS_SUCCESS;
  if (purpose == Purpose::Run && is("fails later")) return CUDNN_STATUS_INTERNAL_ERROR;

  // Spoiling the whole workspace shows that nothing else lives there.
  if (cuMemsetD8Async(pack.number(CUDNN_ATTR_VARIANT_PACK_WORKSPACE), 0xFF, 1 << 20,
                      currentStream) != CUDA_SUCCESS) {
    return CUDNN_STATUS_INTERNAL_ERROR;
  }
  Execution execution(pack);
  for (const int64_t operation : graph.attributes.at(CUDNN_ATTR_OPERATIONGRAPH_OPS)) {
    execution.run(*reinterpret_cast<Descriptor*>(operation));
  }
  return CUDNN_STATUS_SUCCESS;
}
